"""An OpenAI-compatible endpoint that says what a test tells it to, and refuses what strict output would."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jsonschema_rs

KEY = "sk-planted/7c1e+model-key"
_KEYWORDS = {"type", "enum", "anyOf", "properties", "required", "additionalProperties", "items", "minItems", "maxItems"}


def check_strict(schema):
    """The rules that OpenAI documents for `strict: true`, and none of the keywords that other servers lack."""
    jsonschema_rs.meta.validate(schema)
    assert schema["type"] == "object"

    def enumerated(node, depth):
        assert node.keys() <= _KEYWORDS and ("type" in node) != ("anyOf" in node), node
        if node.get("type") == "object":
            assert node["additionalProperties"] is False and node["required"] == list(node["properties"]), node
            depth += 1
            assert depth <= 10
        assert ("items" in node) == (node.get("type") == "array"), node
        inner = [*node.get("properties", {}).values(), *node.get("anyOf", ()), *filter(None, [node.get("items")])]
        return len(node.get("enum", ())) + sum(enumerated(each, depth) for each in inner)

    assert enumerated(schema, 0) <= 1000


@dataclass
class Say:
    """A reply. JSON must fit the request's schema, once nulls are filled in. Text is sent whatever it is."""

    phase: str
    content: Any = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    finish: str = "stop"
    usage: tuple = (100, 10)
    gate: threading.Event | None = None


def use(*calls, **how):
    chosen = [{"tool": tool, "intent": f"to {tool}", "arguments": arguments} for tool, arguments in calls]
    return Say("decide", {"action": "use_tools", "calls": chosen}, **how)


def proceed(*arguments, **how):
    return Say("refine", {"action": "proceed"} | {f"call_{n}": each for n, each in enumerate(arguments, 1)}, **how)


def reconsider(reason):
    return Say("refine", {"action": "reconsider", "reason": reason})


def respond(**how):
    return Say("decide", {"action": "respond"}, **how)


def answer(text="Done.", **how):
    return [respond(), Say("respond", text, **how)]


class Asked:
    def __init__(self, body, authorization):
        self.body, self.authorization = body, authorization
        self.system, content = (message["content"] for message in body["messages"])
        parts = content if isinstance(content, list) else [{"text": content}]
        self.user, self.images = parts[0]["text"], [part["image_url"]["url"] for part in parts if "image_url" in part]
        self.format = body.get("response_format", {}).get("json_schema", {})
        self.schema = self.format.get("schema")
        self.phase = self.format.get("name") or ("describe" if body["model"] == "describer" else "respond")

    @property
    def offered(self):
        """For a decision, each tool's arguments."""
        calls = self.schema["properties"]["decision"]["anyOf"][0]["properties"]["calls"]["items"]["anyOf"]
        return {call["properties"]["tool"]["enum"][0]: call["properties"]["arguments"]["properties"] for call in calls}

    def completed(self, decision):
        """With null for each argument that the test left out."""
        whole = json.loads(json.dumps(decision))
        for call in whole.get("calls", ()):
            call["arguments"] = dict.fromkeys(self.offered[call["tool"]]) | call["arguments"]
        for name, node in self.schema["properties"]["decision"]["anyOf"][0]["properties"].items():
            if name.startswith("call_") and name in whole:
                whole[name] = dict.fromkeys(node["properties"]) | whole[name]
        return {"decision": whole}


class Script:
    """Replies in order, each a `Say` or a function from what was `Asked` to one."""

    def __init__(self, replies):
        self.left, self.asked, self._answered = list(replies), [], {}

    def reply(self, asked):
        """A question that was answered gets the same answer again, as after a crash."""
        self.asked.append(asked)
        question = json.dumps(asked.body)
        if not (say := self._answered.get(question)):
            assert self.left, f"the script has no reply left for the phase {asked.phase}"
            say = step(asked) if callable(step := self.left.pop(0)) else step
            if say.status == 200:
                self._answered[question] = say
        assert say.phase == asked.phase, f"asked to {asked.phase}, and not to {say.phase}"
        return say

    @property
    def phases(self):
        return [asked.phase for asked in self.asked]


class ModelServer(ThreadingHTTPServer):
    """`faults` has whatever was wrong with a request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.scripts, self.faults = f"http://127.0.0.1:{self.server_port}/v1", {}, []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def script(self, word, *replies):
        """For the runs whose request has that word."""
        self.scripts[word] = Script(replies)
        return self.scripts[word]

    def complete(self, asked):
        request = asked.user.partition("</request>")[0]
        [script] = [script for word, script in list(self.scripts.items()) if word in request]
        assert (asked.schema is not None) == (asked.phase in ("decide", "refine")) and "tools" not in asked.body
        if asked.schema:
            assert asked.format["strict"] is True
            check_strict(asked.schema)
        say = script.reply(asked)
        if say.gate:
            say.gate.wait(60)
        if say.status != 200:
            return say, {"error": {"message": say.content}}
        if not isinstance(text := say.content, str):
            jsonschema_rs.validate(asked.schema, whole := asked.completed(text))
            text = json.dumps(whole)
        usage = dict(zip(("prompt_tokens", "completion_tokens"), say.usage, strict=False))
        return say, {"choices": [{"message": {"content": text}, "finish_reason": say.finish}], "usage": usage}

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            assert self.path == "/v1/chat/completions"
            say, data = self.server.complete(Asked(json.loads(body), self.headers["Authorization"]))
        except Exception as error:
            self.server.faults.append(repr(error))
            say, data = Say("", status=400), {"error": {"message": repr(error)}}
        with suppress(ConnectionError):  # the caller gave up, or was killed
            self.send_response(say.status)
            for name, value in (say.headers | {"Content-Length": len(text := json.dumps(data).encode())}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *arguments):
        pass
