"""A tool's input as a strict schema and back, and fitting the history into a window."""

import json
import re
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from jobseal import App, Artifact
from jobseal.providers.chat import tokens_in
from jobseal_agent import choices, window
from jobseal_agent.choices import Offer
from jobseal_agent.evidence import as_data
from jobseal_agent.results import WindowTooSmall
from jobseal_agent.shapes import Invalid
from jobseal_agent.state import Call, Entry
from tests.harness.model_server import check_strict

FILE = {"sha256": "0" * 64, "size": 1, "name": "a.txt", "media_type": "text/plain"}


class Colour(Enum):
    RED = "red"


class Box(BaseModel):
    title: str
    width: int | None = 3


class Tree(BaseModel):
    below: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


def offers_for(hint, files=1):
    def tool(value): ...

    tool.__annotations__ = {"value": hint, "return": None}
    known = {f"file-{n + 1}": FILE for n in range(files)}
    return {"tool": Offer(App("shapes").tool(effect="read")(tool), known)}


def decision(arguments):
    return {"decision": {"action": "use_tools", "calls": [{"tool": "tool", "intent": "", "arguments": arguments}]}}


@pytest.mark.parametrize(
    ("hint", "written", "meant"),
    [
        (Annotated[float, Field(gt=0)], 1.5, 1.5),
        (date, "2026-01-31", "2026-01-31"),
        (Colour, "red", "red"),
        (Literal[1, "a", None], "a", "a"),
        (set[int], [1, 2], [1, 2]),
        (str | list[str], "[plain]", "[plain]"),
        (int | str | None, "1", "1"),
        (Box, {"title": "t", "width": None}, {"title": "t"}),
        (list[Box | None], [None, {"title": "t", "width": 1}], [None, {"title": "t", "width": 1}]),
        (Tree, {"below": [{"below": ['{"below": []}']}]}, {"below": [{"below": [{"below": []}]}]}),
        (tuple[int, str], '[1, "a"]', [1, "a"]),
        (dict[str, str], '{"a": "file-1"}', {"a": "file-1"}),
        (Any, "[1]", [1]),
        (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind": "dog"}', {"kind": "dog"}),
        (Artifact | None, "file-1", FILE),
        (list[Artifact], ["file-1"], [FILE]),
        (dict[str, Artifact], '{"a": "file-1"}', {"a": FILE}),
    ],
)
def test_a_type_has_a_strict_form_that_reads_back(hint, written, meant):
    offers = offers_for(hint)
    schema, fields = choices.decision_schema(offers), offers["tool"].fields
    check_strict(schema)
    check_strict(choices.refinement_schema([Call(tool="tool", intent="", input={})], offers))
    jsonschema_rs.validate(schema, decision({"value": written}))
    assert fields.read({"value": written}, "") == {"value": meant}
    assert "$ref" not in offers["tool"].describe()
    if "sha256" not in json.dumps(meant):  # which would need a store
        assert choices.read_decision(json.dumps(decision({"value": written})), offers)[0].input == {"value": meant}


def test_null_is_a_value_only_where_there_is_no_default():
    fields = offers_for(int | None)["tool"].fields
    assert (fields.read({"value": None}, ""), fields.read({"value": None}, "", partial=True)) == ({"value": None}, {})


def test_a_parameters_alias_is_what_the_model_writes():
    offers = offers_for(Annotated[int, Field(alias="from", gt=0)])
    [name] = offers["tool"].fields.shapes
    assert choices.read_decision(json.dumps(decision({name: 1})), offers)[0].input == {name: 1}
    with pytest.raises(Invalid, match="greater than 0"):
        choices.read_decision(json.dumps(decision({name: 0})), offers)


def test_many_files_do_not_break_the_limit_on_enumerated_values():
    offer = offers_for(Artifact, files=200)["tool"]
    check_strict(choices.decision_schema({f"tool{n}": offer for n in range(6)}))


@pytest.mark.parametrize("value", ["file-2", FILE, ["file-1"]])
def test_a_file_can_be_named_only_by_an_id_of_the_run(value):
    with pytest.raises(Invalid, match="there is no file"):
        offers_for(Artifact)["tool"].fields.read({"value": value}, "")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"decision": {"action": "use_tools", "calls": []}}',
        '{"decision": {"action": "use_tools", "calls": [{"tool": []}]}}',
        json.dumps(decision({"value": float("nan")})),
        json.dumps(decision({"value": "\ud800"})),
        json.dumps(decision({"other": 1})),
        json.dumps({"decision": {"action": "use_tools", "calls": decision({})["decision"]["calls"] * 9}}),
    ],
    ids=range(9),
)
def test_wrong_output_is_invalid_and_nothing_worse(text):
    with pytest.raises(Invalid):
        choices.read_decision(text, offers_for(float | str))


def test_json_in_a_code_fence_will_do():
    assert choices.read_decision('```json\n{"decision": {"action": "respond"}}\n```\n', {}) == []


def result(number, text, offset=None):
    return Entry(kind="result", text='tool="t"', number=number, key=text, size=len(text), offset=offset)


texts = st.builds(lambda text, times: as_data(text * times), st.text(max_size=8), st.integers(0, 300))


@given(st.lists(texts, max_size=30), st.integers(150, 3000))
@pytest.mark.lengthy
def test_the_history_fits_and_keeps_the_users_message_and_the_newest_result(results, room):
    entries = [Entry(kind="message"), *(result(number, text) for number, text in enumerate(results, 1))]
    history, compacted = window.fit(entries, ["Hello"], str, room)
    assert tokens_in(history) <= room and "<user_message>\nHello\n" in history
    shown = [int(number) for number in re.findall(r'number="(\d+)".*[^/]>\n', history)]
    assert shown == list(range(1, len(results) + 1))[-len(shown) :] and bool(shown) == bool(results)
    assert compacted != (len(shown) == len(results) and "continues_at" not in history)


@settings(max_examples=30)
@given(texts, st.integers(100, 500))
def test_pieces_that_are_read_back_make_up_the_result(text, room):
    read = ""
    while len(read) < len(text):
        history, _ = window.fit([result(1, text), result(1, text, len(read))], [], str, room)
        piece = history.split("\n")[-2]
        assert piece
        read += piece
    assert read == text


def test_messages_that_leave_no_room_are_an_error():
    with pytest.raises(WindowTooSmall):
        window.fit([Entry(kind="message")], ["word " * 200], str, 400)
