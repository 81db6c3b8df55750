"""Asking the client's user before a call that has side effects."""

import hashlib
import json
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from jobseal.client.remote import Remote
from jobseal.errors import JobsealError
from jobseal_cli import output
from jobseal_cli.mcp.offers import Call, Offer

VALUE_CHARS = 1000

# Some clients accept a form without fields unseen, so there is a box to tick.
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["confirm"],
}


def can_ask(context: ServerRequestContext[Any]) -> bool:
    forms = types.ElicitationCapability(form=types.FormElicitationCapability())
    return context.session.check_client_capability(types.ClientCapabilities(elicitation=forms))


async def ask(
    remote: Remote, context: ServerRequestContext[Any], request: types.CallToolRequestParams, offer: Offer, call: Call
) -> types.InputRequiredResult | None:
    """None if the user has agreed. Where the protocol has the client ask and then call again, the question."""
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        # An answer counts only for the call that it was about.
        about = hashlib.sha256(json.dumps([call.tool, call.input, call.intent], sort_keys=True).encode()).hexdigest()
        answer = (request.input_responses or {}).get("confirm") if request.request_state == about else None
        if answer is None:
            form = types.ElicitRequestFormParams(message=await _question(remote, offer, call), requested_schema=_FORM)
            asked = types.ElicitRequest(params=form)
            return types.InputRequiredResult(input_requests={"confirm": asked}, request_state=about)
    else:
        try:
            answer = await context.session.elicit_form(await _question(remote, offer, call), _FORM, context.request_id)
        except MCPError as error:
            message = f"The client could not ask the user: {error}"
            raise JobsealError("not_confirmed", message, "Tell the user that the call did not run.") from None
    agreed = isinstance(answer, types.ElicitResult) and answer.action == "accept" and answer.content
    if not (agreed and agreed.get("confirm") is True):
        message = f"The user did not confirm `{offer.name}`."
        raise JobsealError("not_confirmed", message, "Do not repeat the call unless the user asks for it.")
    return None


async def _question(remote: Remote, offer: Offer, call: Call) -> str:
    """Preparing refuses bad input before anyone is asked, and fills in the defaults and an alias's arguments."""
    body = call.model_dump(include={"tool", "input", "intent"})
    prepared = await remote.http.request(dict, "POST", "/v1/snapshots", body=body).arun()
    lines = [f"Run {call.tool}? Its effect is `{offer.tool.effect}`."]
    lines += [f"{name} = {_shown(value)}" for name, value in prepared["input"].items()]
    if call.intent:
        lines.append(f"The agent's reason: {_shown(call.intent)}")
    if prepared["preflight"]["decision"] == "approval_needed":
        lines.append("It will then wait for an approver.")
    return "\n".join(output.line(line).plain for line in lines)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= VALUE_CHARS else f"{text[:VALUE_CHARS]}… ({len(text) - VALUE_CHARS:,} more characters)"
