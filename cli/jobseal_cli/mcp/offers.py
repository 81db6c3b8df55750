"""The catalog as one key's agent sees it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

from mcp import types
from pydantic import BaseModel, Field

from jobseal.base import limits
from jobseal.base.errors import field_errors
from jobseal.client.remote import Remote
from jobseal.model import rules
from jobseal.model.declaration import Declaration
from jobseal.model.kinds import Mode, Verdict
from jobseal.model.tools import ToolInfo
from jobseal_cli.mcp import names, replies

_JOB_OPTIONS: dict[str, dict[str, Any]] = {
    "intent": {
        "type": "string",
        "maxLength": limits.INTENT_CHARS,
        "description": "Why you make this call, in a sentence. It is recorded, and an approver reads it.",
    },
    "idempotency_key": {
        "type": "string",
        "maxLength": limits.IDEMPOTENCY_KEY_CHARS,
        "description": "A unique text for this action. Repeating the call with it gives the same job, not a second.",
    },
    "confirm": {"type": "boolean", "description": "It runs only with true. Give that once the user wants its effects."},
}
_EFFECTS = {"read": "", "write": "It has side effects.", "destructive": "It is destructive."}


class Key(BaseModel):
    role: str
    mode: Mode

    @property
    def submits(self) -> bool:
        return self.role in ("submitter", "admin")


class Call(BaseModel):
    """A call from the agent, with the tool's own arguments separated from the job's options."""

    tool: str = Field(description="As `name@version`.")
    input: dict[str, Any]
    intent: str | None = None
    idempotency_key: str | None = None
    confirm: bool = False


@dataclass(frozen=True)
class Offer:
    name: str
    tool: ToolInfo
    verdict: Verdict

    def option_name(self, name: str) -> str:
        """The argument name for a job option. It gets a prefix if the tool has a parameter of that name."""
        while name in self.tool.input_schema.get("properties", {}):
            name = f"jobseal_{name}"
        return name

    def listed(self, *, asks: bool) -> types.Tool:
        """`asks` says that the client's user confirms, so that the agent has no argument for it."""
        tool, reads = self.tool, self.tool.effect == "read"
        options = {
            self.option_name(name): schema
            for name, schema in _JOB_OPTIONS.items()
            if name != "confirm" or not (reads or asks)
        }
        return types.Tool(
            name=self.name,
            title=f"{tool.name}@{tool.version}",
            description=self._description(),
            input_schema=tool.input_schema | {"properties": tool.input_schema.get("properties", {}) | options},
            output_schema=replies.schema(tool.result_schema),
            annotations=types.ToolAnnotations(
                read_only_hint=reads, destructive_hint=tool.effect == "destructive", idempotent_hint=tool.repeatable
            ),
        )

    def call(self, arguments: dict[str, Any]) -> Call:
        input, options = dict(arguments), {}
        for name in _JOB_OPTIONS:
            if (value := input.pop(self.option_name(name), None)) is None:
                continue
            if not isinstance(value, bool if name == "confirm" else str):
                raise field_errors(
                    "invalid_input",
                    "Bad input",
                    [(self.option_name(name), f"It must be a {_JOB_OPTIONS[name]['type']}")],
                )
            if value:  # models fill optional text with "", which as an idempotency key would merge all their calls
                options[name] = value
        if self.tool.effect == "read":
            options.pop("confirm", None)  # or it would cover a tool that a deploy has since made `write`
        return Call.model_validate({"tool": f"{self.tool.name}@{self.tool.version}", "input": input} | options)

    def _description(self) -> str:
        tool = self.tool
        forms = tool.input_schema.get("$defs", {}).values()
        notes = [_EFFECTS[tool.effect]]
        if self.verdict == "approval_needed":
            notes.append("A person must approve each call before it runs.")
        if any(form.get("format") in ("artifact", "image") for form in forms):
            notes.append("For a file, give one of a job's `artifacts`, or what `jobseal_upload` returns.")
        notes += [f"It may fail with `{error.code}`. {error.description}" for error in tool.errors]
        return f"{tool.description or f'Runs `{tool.name}`.'}\n\n{' '.join(notes).strip()}".strip()


@dataclass(frozen=True)
class Menu:
    key: Key
    offers: dict[str, Offer]


async def menu(remote: Remote, reserved: Collection[str]) -> Menu:
    """The API has applied the key's list of tools. What its role or mode would refuse is left out here."""
    key = Key.model_validate(await remote.me().arun())
    tools = (await remote.tools().arun()).tools if key.submits else []
    offers = [
        Offer(name, tool, rules.verdict(rules.rule_for(cast(Declaration, tool), key.mode)))
        for name, tool in names.assign(tools, reserved).items()
    ]
    return Menu(key, {offer.name: offer for offer in offers if offer.verdict != "blocked"})
