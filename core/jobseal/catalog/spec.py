"""A tool as the rest of jobseal sees it: checked, and complete with schemas and contract."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args

from pydantic import ValidationError

from jobseal.base.errors import field_errors
from jobseal.base.zones import Zones, attach
from jobseal.catalog import packed, source_text
from jobseal.catalog.codec import Codec, problems
from jobseal.catalog.signature import DefinitionError, Signature, details_model, result_codec
from jobseal.model.contract import Contract, exact, lane, lane_parameters, parameter_shapes, with_layout
from jobseal.model.declaration import Declaration
from jobseal.model.kinds import Role
from jobseal.model.tools import DeclaredError, ToolInfo

Estimated = Literal["cost", "tokens"]

ROLE_TIMEOUTS: dict[Role, float] = {"upload": 1800, "submit": 120, "poll": 30, "accept": 900, "cancel": 30, "find": 60}
_ROLE_PARAMETERS: dict[str, tuple[str, ...]] = {
    "poll": ("self", "ctx", "ref"),
    "accept": ("self", "ctx", "ref", "output"),
    "cancel": ("self", "ctx", "ref"),
    "find": ("self", "ctx"),
}


@dataclass(frozen=True)
class Alias:
    """What makes a spec an alias: the tool that it narrows, and the arguments that it fixes."""

    base: "Spec"
    fixed: dict[str, Any]
    shown: dict[str, Any]  # the same as JSON
    zones: Zones  # of the times in `shown`
    description: str | None

    def complete(self, name: str, arguments: dict[str, Any], *, as_json: bool) -> dict[str, Any]:
        """The base tool's arguments."""
        fields = self.base.signature.model.model_fields
        if given := [n for n in arguments if any(n in (own, fields[own].validation_alias) for own in self.fixed)]:
            raise field_errors("invalid_input", f"Bad input for `{name}`", ((n, "The alias fixes it") for n in given))
        return arguments | (attach(self.shown, self.zones) if as_json else self.fixed)


@dataclass(frozen=True, eq=False)
class Spec:
    declared: Declaration
    target: Any  # the function, or the generation's class
    signature: Signature
    result: Codec
    is_dry_run: bool = False
    dry_run: "Spec | None" = None
    alias: Alias | None = None

    @property
    def name(self) -> str:
        return str(self.declared.name)

    @property
    def label(self) -> str:
        return f"{self.name}@{self.declared.version}"

    @property
    def repeatable(self) -> bool:
        """A generation is paid for, so it is never sent twice, even if it changes nothing."""
        return self.declared.kind == "tool" and bool(self.declared.effect == "read" or self.declared.idempotent)

    @property
    def retention(self) -> int | None:
        """In milliseconds, if the tool has its own."""
        return round(self.declared.retention * 1000) if self.declared.retention else None

    @cached_property
    def unrepeatable(self) -> "Spec | None":
        """The tool as it runs a job that was accepted before it became idempotent."""
        declared = self.declared
        if not self.repeatable or declared.effect == "read" or declared.workflow:
            return None
        earlier = replace(self, declared=declared.model_copy(update={"idempotent": False}))
        if declared.cache:
            vars(earlier)["code_digest"] = self.code_digest
        return earlier

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.target)

    @cached_property
    def contract(self) -> str:
        return self.full_contract.id

    @cached_property
    def code_digest(self) -> str:
        """Stands for the code that shapes the tool's results."""
        own = self.declared.cache_key
        return source_text.digest(*(own.made_from if own else [self.target]))

    def contract_if(self, *, approval: bool) -> str:
        return exact(self.contract) if approval else self.contract

    @property
    def lane(self) -> str:
        return lane(self.declared.queue, self.name, self.contract)

    @property
    def lanes(self) -> list[str]:
        """The tool's lane, plus the lanes for any of its jobs that have a layout, resume another or needed approval."""
        may_resume = self.declared.kind == "tool" and self.signature.takes_context
        needs_layout = may_resume or self.signature.codec.may_have_layout()
        contracts = [self.contract, *[with_layout(self.contract)] * needs_layout]
        guarded = self.declared.effect != "read" or self.declared.approval
        contracts += [exact(contract) for contract in contracts if guarded]
        return [lane(self.declared.queue, self.name, contract) for contract in contracts]

    @cached_property
    def parameters(self) -> str:
        return lane_parameters(self.full_contract.shapes)

    def accepts(self, contract: str, parameters: Collection[str]) -> bool:
        return self.full_contract.accepts(contract, parameters)

    def identity(self, arguments: dict[str, Any]) -> str | None:
        """The execution identity of a call, derived afresh from its input and surroundings."""
        if self.declared.identity is None:
            return None
        identity = self.declared.identity(**{name: arguments[name] for name in self.identity_parameters})
        return None if identity is None else str(identity).encode(errors="backslashreplace").decode()

    @cached_property
    def identity_parameters(self) -> list[str]:
        return list(inspect.signature(self.declared.identity).parameters) if self.declared.identity else []

    def estimate(self, arguments: dict[str, Any], of: Estimated = "cost") -> float | Decimal | None:
        given: Callable[..., float | Decimal] | float | None = getattr(self.declared, of)
        return given(**{name: arguments[name] for name in self.estimate_parameters[of]}) if callable(given) else given

    @cached_property
    def estimate_parameters(self) -> dict[Estimated, list[str]]:
        """The parameters that each estimate is given. One that takes `**arguments` is given them all."""
        taken: dict[Estimated, list[str]] = {}
        for option in get_args(Estimated):
            given = getattr(self.declared, option)
            own = inspect.signature(given).parameters.values() if callable(given) else ()
            taken[option] = [each.name for each in own if each.kind is not each.VAR_KEYWORD]
            if len(taken[option]) < len(own):
                taken[option] += self.signature.model.model_fields
        return taken

    @property
    def fallbacks(self) -> tuple[str, ...]:
        """For a chat tool, the tools whose providers answer in turn while its own is unhealthy."""
        return () if self.is_dry_run else getattr(self.target, "_fallbacks", ())

    def free(self, input: dict[str, Any]) -> dict[str, Any]:
        """A job's input as a caller would give it: without what an alias fixes."""
        return {name: value for name, value in input.items() if not (self.alias and name in self.alias.fixed)}

    def role_timeout(self, role: Role) -> float:
        return float(self.declared.timeouts.get(role, ROLE_TIMEOUTS[role]))

    def as_dry_run(self) -> "Spec":
        return self.dry_run or self._without_stand_in

    @cached_property
    def _without_stand_in(self) -> "Spec":
        return Spec(_harmless(self.declared), self.target, self.signature, Codec(None), is_dry_run=True)

    @cached_property
    def info(self) -> ToolInfo:
        return ToolInfo(
            **self.declared.model_dump(include=set(ToolInfo.model_fields) - {"errors"}),
            description=inspect.cleandoc((self.alias and self.alias.description) or self.target.__doc__ or ""),
            repeatable=self.repeatable,
            dry_run=self.dry_run is not None,
            contract=self.contract,
            limits=list(self.declared.limit),
            alias_of=self.alias.base.label if self.alias else None,
            fixed=self.alias.shown if self.alias else {},
            input_schema=self.signature.codec.json_schema(by_alias=True),
            result_schema=self.result.json_schema(),
            errors=[
                DeclaredError(
                    code=error.code,
                    description=inspect.cleandoc(error.__doc__ or ""),
                    details_schema=details_model(error).model_json_schema(),
                )
                for error in self.declared.errors
            ],
        )

    @cached_property
    def full_contract(self) -> Contract:
        """The full contract. `contract` is its digest."""
        declared = self.declared
        head = (self.label, declared.kind, declared.effect, self.repeatable, self.is_dry_run, declared.provider)
        shapes = parameter_shapes(self.signature.codec.json_schema())
        earlier = self.unrepeatable.full_contract if self.unrepeatable else None
        return Contract(head, shapes, frozenset(self.signature.constant_defaults), bool(declared.packing), earlier)


def declare(options: dict[str, Any]) -> Declaration:
    try:
        return Declaration(**options)
    except ValidationError as error:
        raise DefinitionError("; ".join(f"`{field}`: {why}" for field, why in problems(error)) + ".") from None


def build(target: Any, options: dict[str, Any], rehearse: Callable[..., Any] | None) -> Spec:
    """Check a registration. Raises whatever keeps it from being a tool."""
    declared = declare(options)
    if declared.packing and declared.kind == "generation":
        _check_roles(target, _ROLE_PARAMETERS | packed.ROLE_PARAMETERS)
        signature, result = packed.of_class(target, declared.packing)
    elif declared.packing:
        _check_function(target)
        signature, result = packed.of_function(target, declared, declared.packing)
    elif declared.kind == "generation":
        _check_roles(target, _ROLE_PARAMETERS)
        signature, result = (
            Signature(target.submit, skip=1, model=getattr(target, "_input", None)),
            result_codec(target.accept),
        )
    else:
        _check_function(target)
        signature, result = Signature(target, model=getattr(target, "_input", None)), result_codec(target)
    spec = Spec(declared, target, signature, result, dry_run=_dry_run(declared, signature, rehearse))
    for option, names in (
        ("identity", spec.identity_parameters),
        ("tags", declared.tags),
        *spec.estimate_parameters.items(),
    ):
        if unknown := set(names) - signature.model.model_fields.keys():
            raise DefinitionError(f"`{option}` takes `{min(unknown)}`, which is not a parameter of the tool.")
    if declared.workflow and declared.steerable:
        raise DefinitionError("A workflow takes signals, so it cannot be `steerable`.")
    if declared.workflow and not signature.takes_context:
        raise DefinitionError("A workflow's first parameter must be its `Context`.")
    if declared.steerable and not spec.repeatable:
        raise DefinitionError("A message makes a `steerable` tool run again, so it must be `idempotent`.")
    if declared.shared and not spec.is_async:
        raise DefinitionError("A `shared` tool runs on an event loop beside others, so it must be an `async def`.")
    if declared.shared and declared.memory:
        raise DefinitionError("A `shared` tool has no process of its own, so it cannot have a `memory` limit.")
    if declared.cache:
        _ = spec.code_digest  # now, while the files still hold the code that was imported
    _ = spec.info  # a type without a JSON Schema fails here, and not in someone's request
    return spec


def _dry_run(declared: Declaration, real: Signature, function: Callable[..., Any] | None) -> Spec | None:
    if function is None:
        return None
    _check_function(function)
    own = Signature(function)
    if own.model.model_fields.keys() != real.model.model_fields.keys():
        raise DefinitionError("The dry run must take the same parameters as the tool.")
    # The input is checked exactly as for a real run, so a dry run that passes means something.
    own.model, own.codec = real.model, real.codec
    return Spec(_harmless(declared), function, own, result_codec(function), is_dry_run=True)


def _harmless(declared: Declaration) -> Declaration:
    overrides = {"kind": "tool", "effect": "read", "provider": None, "approval": None, "shared": False}
    return declared.model_copy(update=overrides | {"packing": None, "cache": None})


def _check_function(function: Any) -> None:
    if inspect.isclass(function):
        raise DefinitionError("A tool is a function. Register a class with `@app.generation`.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError("A tool returns its result and cannot `yield`. Report with `ctx.progress`.")


def _check_roles(cls: Any, parameters: dict[str, tuple[str, ...]]) -> None:
    if not inspect.isclass(cls):
        raise DefinitionError("A generation is a class with the roles `submit`, `poll` and `accept`.")
    if missing := [role for role in ("submit", "poll", "accept") if not callable(getattr(cls, role, None))]:
        raise DefinitionError(f"The generation has no `{'` or `'.join(missing)}` role.")
    for role in ("cancel", "find"):
        alike = [name for name in vars(cls) if name != role and sorted(name) == sorted(role)]
        if alike and not hasattr(cls, role):
            raise DefinitionError(f"The generation has `{alike[0]}` but no `{role}` role. Is it misspelt?")
    wanted = [(cls, (), "The class must be made without arguments.")]
    for role, names in parameters.items():
        if method := getattr(cls, role, None):
            wanted.append((method, names, f"The role `{role}` must take ({', '.join(names)})."))  # type: ignore[arg-type]
    for function, arguments, complaint in wanted:
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise DefinitionError(complaint) from None
