"""SKILL.md as people save it."""

import pytest

from jobseal import JobsealError
from jobseal_cli import skill_files

FRONT, BODY = "name: tone\ndescription: For the café\n", "# Tone\n\nBe brief.\n\n---\n\nAnd kind."


def saved(folder, content, name="tone/SKILL.md"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def found(*paths):
    return [(each.name, each.description, each.text) for each in skill_files.under(paths)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    text = f"\n--- \n{FRONT}---\n\n{BODY}\n\n".replace("\n", newline)
    assert found(saved(tmp_path, text.encode(encoding))) == [("tone", "For the café", BODY)]


@pytest.mark.parametrize(
    ("front", "name", "description"),
    [
        ("name: 007\ndescription: no", "007", "no"),
        ("Name: 'x'\ndescription: >\n  Two\n  lines", "x", "Two lines"),
        ("description: Use when: asked\n  nicely\nmetadata:\n  by: ada", "tone", "Use when: asked nicely"),
        ("hint: [file] [page]\ndescription: 'It''s so'", "tone", "It's so"),
        ("name:\xa0x\ndescription:\xa0Pasted", "x", "Pasted"),
        ("name: Our Tone", "tone", ""),
        ("", "tone", ""),
    ],
)
def test_front_matter(tmp_path, front, name, description):
    assert found(saved(tmp_path, f"---\n{front}\n---\n{BODY}")) == [(name, description, BODY)]


def test_plain_files_hidden_folders_and_links(tmp_path):
    saved(tmp_path, "A", "home/.agent/skills/a/skill.md")
    saved(tmp_path, "B", "elsewhere/SKILL.md")
    saved(tmp_path, "C", "c.md")
    (tmp_path / "home/b").symlink_to(tmp_path / "elsewhere")
    assert found(tmp_path / "home", tmp_path / "c.md") == [("a", "", "A"), ("b", "", "B"), ("c", "", "C")]


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (f"---\n{FRONT}{BODY[:6]}", "a/SKILL.md", "no closing"),
        (f"---\n{FRONT}---\n \n", "a/SKILL.md", "Its text must have"),
        ("---\n- a list\n---\nText", "a/SKILL.md", "must be YAML"),
        (f"---\ndescription: {'x' * 2001}\n---\nText", "a/SKILL.md", "description may have"),
        (b"\x89PNG\r\n\x1a\n\0 and so on", "a/SKILL.md", "not text"),
        ("Text", "two words/SKILL.md", "needs a `name`"),
        ("Other text", "more/tone/SKILL.md", "is named `tone` too"),
    ],
)
def test_what_is_refused(tmp_path, content, name, said):
    saved(tmp_path, BODY)
    with pytest.raises(JobsealError, match=said):
        found(saved(tmp_path, content, name))
