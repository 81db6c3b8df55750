"""The preflight's rules. A job's record names the one that decided it, under the job's seal."""

from typing import Any, Literal, get_args

from jobseal.base.errors import JobsealError
from jobseal.model.declaration import Declaration
from jobseal.model.kinds import MODES, Mode, Verdict

Rule = Literal[
    "read", "delegates", "full", "ask", "always", "again", "read_only", "needs_ask", "needs_full", "not_listed"
]

_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # the strictest last

_RUNS = "Nothing: it runs when its turn comes."
_APPROVE = "An approver decides with `jobseal approve` or `jobseal deny`."
_RULES: dict[str, tuple[Verdict, str, str]] = {
    "read": ("allowed", "`{}` only reads.", _RUNS),
    "delegates": ("allowed", "`{}` acts only through its children, and each of those is checked.", _RUNS),
    "full": ("allowed", "The mode `full` allows `{}`.", _RUNS),
    "ask": ("approval_needed", "`{}` has side effects, and the mode is `ask`.", _APPROVE),
    "always": ("approval_needed", "`{}` always needs approval.", _APPROVE),
    "again": ("approval_needed", "This retries a call of `{}` that needed approval.", _APPROVE),
    "read_only": ("blocked", "`{}` has side effects, and the mode is `read_only`.", "Use the mode `ask` or `full`."),
    "needs_ask": ("blocked", "`{}` requires at least the mode `ask`.", "Use the mode `ask` or `full`."),
    "needs_full": ("blocked", "`{}` requires the mode `full`.", "Use a key whose mode is `full`."),
    "not_listed": ("blocked", "`{}` is not among this key's tools.", "`jobseal tools` lists the ones that are."),
}


def rule_for(declared: Declaration, mode: Mode) -> Rule:
    if MODES.index(mode) < MODES.index(declared.requires):
        return "needs_full" if declared.requires == "full" else "needs_ask"
    if declared.effect != "read" and mode == "read_only" and not declared.delegates:
        return "read_only"
    if declared.approval == "always":
        return "always"
    if declared.effect == "read":
        return "read"
    if declared.delegates:
        return "delegates"
    return "ask" if mode == "ask" else "full"


def verdict(rule: str) -> Verdict:
    """A rule that is missing, or unknown, allows nothing."""
    return _RULES[rule][0] if rule in _RULES else "blocked"


def stricter(first: Rule, second: Rule) -> Rule:
    return first if first == second else max(first, second, key=lambda rule: _VERDICTS.index(verdict(rule)))


def narrower(first: Mode, second: Mode) -> Mode:
    return min(first, second, key=MODES.index)


def describe(rule: str, tool: str) -> dict[str, Any]:
    """The fields of a `Preflight`."""
    decision, reason, advice = _RULES.get(
        rule, ("blocked", "The job has no record of a decision.", "Submit it afresh.")
    )
    return {"decision": decision, "reason": reason.format(tool), "next": advice}


def refusal(rule: Rule, tool: str, **details: str) -> JobsealError:
    said = describe(rule, tool)
    return JobsealError("blocked", said["reason"], said["next"], {"tool": tool, "preflight": said} | details)
