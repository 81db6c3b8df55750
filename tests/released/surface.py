"""What programs may be written against. `surface.txt` pins only what the released user docs show.

A line is a subject and its parts. A part that ends in `?` may be left out, and `N:name` may be given at position N.
A bare `N:` pins the position and not the name. At a release, `python -m tests.released.surface` adds what the docs
have come to show. It goes by words, so read what it adds.
"""

import importlib
import inspect
import json
import re
from pathlib import Path
from typing import Unpack, get_args, get_origin, is_typeddict

import typer
from pydantic import BaseModel

from jobseal import App
from jobseal.base.errors import REFUSALS
from jobseal.base.settings import Settings
from jobseal_api.service import build
from jobseal_cli.main import cli

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("surface.txt")
MODULES = ("jobseal", "jobseal.providers", "jobseal.testing", "jobseal_agent")
MODULES += ("jobseal.contrib.sqlalchemy",)


def keys_of(typed):
    return [name + "?" * (name in typed.__optional_keys__) for name in typed.__annotations__]


def parameters(function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    for position, each in enumerate(given):
        annotation = each.annotation
        if isinstance(annotation, str) and annotation.startswith("Unpack["):
            annotation = eval(annotation, vars(inspect.getmodule(function)) | {"Unpack": Unpack}, _for_checkers())
        if get_origin(annotation) is Unpack:
            yield from keys_of(get_args(annotation)[0])
        elif each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
        else:
            place = "" if each.kind is each.KEYWORD_ONLY else f"{position}:"
            optional = "?" * (each.default is not each.empty)
            if place:
                yield place + optional
            if each.kind is not each.POSITIONAL_ONLY:
                yield place + each.name + optional


def _for_checkers():
    return vars(importlib.import_module("jobseal_agent"))


def of_class(name, cls):
    if is_typeddict(cls):
        yield name, keys_of(cls)
        return
    own = [base for base in cls.__mro__ if base.__module__.startswith("jobseal")]
    names = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))}
    names |= {member for base in own for member in re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base))}
    public = sorted(member for member in names if not member.startswith(("_", "model_")))
    yield name, public
    if not issubclass(cls, BaseModel) and inspect.isfunction(cls.__init__) and cls.__name__ not in GIVEN:
        yield f"{name}()", parameters(cls.__init__)
    for member in public:
        if inspect.isfunction(method := getattr(cls, member, None)):
            yield f"{name}.{member}()", parameters(method)


# Users are handed these, and do not make them.
GIVEN = {"Answers", "Batch", "Captured", "Context", "Execution", "Job", "Requests", "Tool"}


def python():
    for module in map(importlib.import_module, MODULES):
        yield module.__name__, module.__all__
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            yield from of_class(full, thing) if inspect.isclass(thing) else [(f"{full}()", parameters(thing))]


def commands(command, name="jobseal"):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = [
        flag + "?" * (not each.required)
        for each in command.params
        if each not in arguments and not each.hidden
        for flag in (*each.opts, *each.secondary_opts)
    ]
    yield f"$ {name}", [*(f"{place}:" + "?" * (not each.required) for place, each in enumerate(arguments)), *flags]
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}")


def http():
    app = App("surface", redis_url="redis://127.0.0.1:1", secret="a-secret-for-tests-only")
    document = json.loads(json.dumps(build(app).openapi()))

    def fields(schema, prefix, within=()):
        """Nested ones as paths, so that renaming a model changes nothing."""
        if (target := schema.get("$ref")) and target not in within:
            yield from fields(document["components"]["schemas"][target.rpartition("/")[2]], prefix, (*within, target))
        for each in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
            yield from fields(each, prefix, within)
        for name, each in schema.get("properties", {}).items():
            yield prefix + name + "?" * (prefix.startswith("<") and name not in schema.get("required", ()))
            yield from fields(each, f"{prefix}{name}.", within)

    def body(of):
        return of.get("content", {}).get("application/json", {}).get("schema", {})

    answers = {}
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            parts = [each["name"] + "?" * (not each.get("required")) for each in route.get("parameters", ())]
            parts += fields(body(route.get("requestBody", {})), "<")
            for status, response in route["responses"].items():
                if status.startswith("2"):
                    parts += [status, *(f">{name}" for name in fields(body(response), "") if "." not in name)]
                    answers |= dict.fromkeys(".".join(name.split(".")[-2:]) for name in fields(body(response), ""))
            yield f"{method.upper()} {path}", parts
    for outer in sorted({name.partition(".")[0] for name in answers if "." in name}):
        yield f">{outer}", sorted(name.partition(".")[2] for name in answers if name.startswith(f"{outer}."))


def current():
    settings = "settings", [f"JOBSEAL_{name.upper()}" for name in Settings.model_fields]
    found = [*python(), *commands(typer.main.get_command(cli)), *http(), settings, ("codes", sorted(REFUSALS))]
    return {subject: list(dict.fromkeys(parts)) for subject, parts in found}


def pinned():
    lines = (line.partition(" = ") for line in PINNED.read_text().splitlines())
    return {subject: parts.split() for subject, _, parts in lines}


def missing(these, from_those):
    """What was required may become optional, since no caller notices that."""
    kept = {subject: {*parts, *(part.removesuffix("?") for part in parts)} for subject, parts in from_those.items()}
    gone = {subject: set(parts) - kept.get(subject, set()) for subject, parts in these.items()}
    return {subject: parts for subject, parts in gone.items() if parts or subject not in from_those}


def shown_in_the_docs():
    """The subjects and parts whose names are in the user docs' code."""
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    code = "\n".join(span for page in pages for _, span in re.findall(r"(```|`)(.+?)\1", page.read_text(), re.DOTALL))
    words = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}
    words |= {"codes", "settings"}  # subjects that are no names

    def is_named(text):
        return words.issuperset(re.findall(r"[A-Za-z_-][\w-]*", re.sub(r"{\w+}", "", text)))

    return {subject: list(filter(is_named, parts)) for subject, parts in current().items() if is_named(subject)}


if __name__ == "__main__":
    lines = pinned()
    for subject, parts in shown_in_the_docs().items():
        lines[subject] = list(dict.fromkeys([*lines.get(subject, ()), *parts]))
    order = list(current())
    text = (f"{subject} = {' '.join(lines[subject])}".removesuffix(" = ") for subject in sorted(lines, key=order.index))
    PINNED.write_text("\n".join(text) + "\n")
