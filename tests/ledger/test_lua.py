"""Every script links, compiles in Redis, uses only what exists, and has room to grow."""

import re
import struct
from dataclasses import dataclass
from importlib.resources import files

import pytest
from redis import Redis

from jobseal.storage.ledger import lua_modules, scripts
from tests.harness.cluster import Cluster

LUA = files("jobseal.storage.ledger") / "lua"
SCRIPTS = {path.name[:-4]: path.read_text() for path in LUA.iterdir() if path.name.endswith(".lua")}
MODULES = {path.name[:-4]: path.read_text() for path in (LUA / "modules").iterdir() if path.name != "prelude.lua"}
MOST_LOCALS, MOST_UPVALUES = 200, 60  # for one function, in Lua 5.1
GETGLOBAL, SETGLOBAL = 5, 7
GLOBALS = {
    "ARGV", "redis", "cjson", "math", "string", "table",
    "error", "ipairs", "next", "pairs", "pcall", "select", "setmetatable", "tonumber", "tostring", "type", "unpack",
}  # fmt: skip


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("lua")) as cluster, Redis.from_url(cluster.redis.url, protocol=2) as client:
        yield client


@dataclass
class Function:
    line: int
    upvalues: int
    registers: int  # its locals and temporaries
    globals: set


def compiled(redis, source):
    """Every function in the source, read from the bytecode that Redis's own Lua makes of it."""
    body = source.partition("\n")[2]
    bytecode, position, functions = redis.eval(f"return string.dump(function()\n{body}\nend)", 0), 12, []

    def read(layout):
        nonlocal position
        values = struct.unpack_from(f"={layout}", bytecode, position)
        position += struct.calcsize(f"={layout}")
        return values

    def count():
        return read("i")[0]

    def text():
        return read(f"{read('Q')[0]}s")[0][:-1].decode()

    def constant():
        (kind,) = read("B")
        return text() if kind == 4 else read({0: "", 1: "B", 3: "d"}[kind])

    def function():
        text()
        line, _, upvalues, _, _, registers = read("iiBBBB")
        code = read(f"{count()}I")
        constants = [constant() for _ in range(count())]
        names = {constants[word >> 14] for word in code if word & 63 in (GETGLOBAL, SETGLOBAL)}
        functions.append(Function(line, upvalues, registers, names))
        for _ in range(count()):
            function()
        read(f"{count()}i")  # the rest is for debugging: lines, locals and upvalues
        for _ in range(count()):
            text(), read("ii")
        for _ in range(count()):
            text()

    function()
    assert position == len(bytecode)
    return functions


def test_every_script_loads_and_stays_far_from_the_limits_of_lua(redis):
    assert len(SCRIPTS) > 60
    for name in SCRIPTS:
        script = scripts.load("tests", name)
        assert redis.script_load(script.source) == script.sha
        for function in compiled(redis, script.source):
            assert function.registers <= MOST_LOCALS / 3, (name, function)
            assert function.upvalues <= MOST_UPVALUES / 3, (name, function)
            assert function.globals <= GLOBALS, (name, function)  # such as a constant that nothing defines


def test_modules_export_exactly_the_members_that_are_used():
    exported = {
        f"{module}.{member}"
        for module, text in MODULES.items()
        for member in re.findall(r"(\w+) = ", text.rpartition("\nreturn {")[2])
    }
    used = set()
    for text in [*SCRIPTS.values(), *MODULES.values()]:
        code = re.sub(r"'(?:[^'\\]|\\.)*'|--.*", "", text)
        for local, module in re.findall(r"local (\w+) = require\('(\w+)'\)", text):
            used |= {f"{module}.{member}" for member in re.findall(rf"(?<!\w)(?<![^.]\.){local}\.(\w+)", code)}
    assert used == exported


def test_a_script_links_only_the_parts_that_it_can_reach():
    linked = re.findall(r"^-- (\w+\.\w+)$", scripts.load("tests", "pace").source, re.MULTILINE)
    assert "providers.load" in linked and "records.emit" not in linked
    assert len(linked) == len(set(linked))


EXAMPLE = """
local SIZES = {small = 1}
local count, seen = 10, {}
local is_odd

local function early(size) return size end  -- not the function below

local function size(name) return SIZES[name] end

local function is_even(n) return n == 0 or is_odd(n - 1) end

is_odd = function(n) return n ~= 0 and is_even(n - 1) end

local function add(name)
  seen[name], count = true, count + size(name)
  local shown = {count = count, size = 'size -- count', [size(name)] = early(7)}
  return {shown.count, shown.size, shown[1], 'is ' .. count, is_even(count) and 'even' or 'odd'}
end

return {add_one = add}
"""


def test_a_modules_names_mean_what_they_do_in_lua_and_its_variables_last_for_one_call(redis, monkeypatch):
    texts = {
        "example.lua": "local it = require('example')\nit.add_one('small')\nreturn it.add_one('small')",
        "modules/example.lua": EXAMPLE,
        "modules/busy.lua": "redis.call('PING')\nreturn {}",
    }
    read = lua_modules.read
    monkeypatch.setattr(lua_modules, "read", lambda path: texts.get(path) or read(path))
    source = scripts.load("tests", "example").source
    assert [redis.eval(source, 0) for _ in range(2)] == [[12, b"size -- count", 7, b"is 12", b"even"]] * 2
    with pytest.raises(SyntaxError, match="may only declare"):
        lua_modules.module("busy")
