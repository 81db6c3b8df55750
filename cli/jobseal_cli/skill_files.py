"""Reading skills from `SKILL.md` files: YAML front matter with a name and a description, then Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from jobseal import limits
from jobseal.errors import JobsealError
from jobseal.tables.text import encoding_of

_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class SkillFile:
    name: str
    description: str
    text: str
    left_out: int  # the other files of its folder


def under(path: Path) -> list[SkillFile]:
    """A file, or every SKILL.md in a folder and below it."""
    files = sorted(file for file in path.rglob("*") if file.name.lower() == "skill.md") if path.is_dir() else [path]
    if not files:
        raise JobsealError("invalid_request", f"There is no SKILL.md in `{path}`.", "Name a skill's file or folder.")
    return [read(file) for file in files]


def read(path: Path) -> SkillFile:
    if path.stat().st_size > 4 * limits.SKILL_CHARS:
        raise _refused(path, f"It is longer than {limits.SKILL_CHARS:,} characters")
    try:
        text = path.read_text(encoding_of(path, None))
    except JobsealError:
        raise _refused(path, "It is not text in UTF-8, UTF-16 or cp1252") from None
    front = _FRONT.match(text)
    about, body = _fields(path, front[1]) if front else {}, text[front.end() if front else 0 :].strip()
    in_own_folder = path.name.lower() == "skill.md"
    name = about.get("name") or (path.resolve().parent.name if in_own_folder else path.stem)
    if not re.fullmatch(limits.NAME_PATTERN, name):
        raise _refused(path, f"`{name[:80]}` cannot name a skill; give a `name` of letters, digits and `_.-`")
    if not 0 < len(body) <= limits.SKILL_CHARS:
        raise _refused(path, f"Its text must have 1 to {limits.SKILL_CHARS:,} characters")
    others = [file for file in path.parent.rglob("*") if file.is_file() and file != path] if in_own_folder else []
    return SkillFile(name, about.get("description", ""), body, len(others))


def _fields(path: Path, front: str) -> dict[str, str]:
    try:
        fields = yaml.load(front, yaml.BaseLoader) or {}  # every value stays text, as `name: 007` must
    except (yaml.YAMLError, RecursionError) as error:
        # People write `description: Use when: ...`, which is not YAML.
        lines = [re.fullmatch(r"([\w-]+): +(.*)", line) for line in front.splitlines() if line.strip()]
        if not all(lines):
            raise _refused(path, f"Its front matter is not YAML: {getattr(error, 'problem', error)}") from None
        fields = {line[1]: line[2] for line in lines if line}
    if not isinstance(fields, dict):
        raise _refused(path, "Its front matter must be lines such as `name: tone`")
    return {name.lower(): value.strip() for name, value in fields.items() if isinstance(value, str)}


def _refused(path: Path, why: str) -> JobsealError:
    return JobsealError("invalid_request", f"`{path}` cannot be read as a skill. {why}.", "Nothing was added.")
