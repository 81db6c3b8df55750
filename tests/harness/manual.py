"""Reads the docs, so that tests run the very rules and commands that readers are given."""

import re
import subprocess

from tests.harness.cluster import ROOT, search_path


def page(name):
    return (ROOT / "docs" / name).read_text()


def sections(name):
    """Each heading's own text, up to the next heading."""
    _, *parts = re.split(r"^##+ (.*)$", page(name), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def blocks(name, heading, language="sh"):
    fenced = re.findall(r"^ *```(\w*)\n(.*?)^ *```", sections(name)[heading], re.MULTILINE | re.DOTALL)
    return [text for kind, text in fenced if kind == language]


def follow(block, folder, environment):
    """Run a block of commands as a reader would, stopping at the first that fails. Gives what it printed."""
    command = ["bash", "-euo", "pipefail", "-c", block]
    done = subprocess.run(
        command, cwd=folder, env=environment | {"PATH": search_path()}, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
