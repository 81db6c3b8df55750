"""What the product imports, against what it declares."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, version

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.harness.cluster import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / folder for folder in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
FOR_DEVELOPERS = ("dev", "bench", "embeddings", "peers", "integration")
PRIVATELY_USED = ("celery", "kombu", "billiard", "flower", "pydantic")


def declared(*groups):
    return {canonicalize_name(each.name): each for group in groups for each in map(Requirement, group)}


def imports():
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((alias.name.partition(".")[0], path) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0], path


def test_every_package_that_is_imported_is_declared():
    extras = PROJECT["project"]["optional-dependencies"]
    known = declared(PROJECT["project"]["dependencies"], *(extras[name] for name in extras.keys() - FOR_DEVELOPERS))
    ours, owners = {package.name for package in PACKAGES}, packages_distributions()
    undeclared = {
        f"{module} in {path.relative_to(ROOT)}"
        for module, path in imports()
        if module not in ours | sys.stdlib_module_names
        and not known.keys() & set(map(canonicalize_name, owners.get(module, [module])))
    }
    assert not undeclared


@pytest.mark.parametrize("name", PRIVATELY_USED)
def test_a_package_whose_private_parts_are_used_is_held_to_the_tested_minor_version(name):
    allowed, tested = declared(PROJECT["project"]["dependencies"])[name].specifier, Version(version(name))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
    assert f"{tested.major}.{tested.minor - 1}.99" not in allowed


@pytest.mark.parametrize(
    ("service", "change", "said"),
    [
        ("worker", "import billiard.pool as m; del m.Pool._join_exited_workers", "billiard"),
        ("poller", "import kombu.transport.redis as m; del m.PrefixedStrictRedis", "kombu"),
        ("flower", "import flower.app as m; del m.rewrite_handler", "flower"),
        ("scheduler", "import jobseal.app, pydantic_core as m; m.SchemaSerializer = lambda schema: 0", "pydantic"),
    ],
)
@pytest.mark.lengthy
def test_a_service_refuses_a_version_that_lacks_a_hook(tmp_path, service, change, said):
    (tmp_path / "jobs.py").write_text("from jobseal import App\napp = App('a')")
    program = f"{change}\nfrom jobseal_cli.main import main\nmain()"
    ran = subprocess.run([sys.executable, "-c", program, service], capture_output=True, text=True, timeout=60)
    output = " ".join(ran.stderr.split())
    assert ran.returncode and f"{said} {version(said)} lacks" in output and "Traceback" not in output
