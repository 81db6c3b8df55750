"""Turns a call's arguments into a job request.

The arguments are validated and frozen as canonical JSON. That JSON is then restored, as a worker will restore it, and
compared with the original. An input that would not come back unchanged is refused here, before any job exists.
"""

import json
import secrets
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from jobseal.base import canonical, limits, money, scrub, tokens, values
from jobseal.base.errors import JobsealError, field_errors
from jobseal.base.settings import Settings
from jobseal.catalog import cache_keys, sequences, unset
from jobseal.catalog.codec import problems
from jobseal.catalog.comparison import difference
from jobseal.catalog.registry import Catalog
from jobseal.catalog.spec import Spec
from jobseal.model import rules, tags
from jobseal.model.artifact import Binding
from jobseal.model.contract import with_layout
from jobseal.model.flow import limiter_name
from jobseal.model.layout import Layout
from jobseal.model.options import Options
from jobseal.model.record import JobRequest
from jobseal.storage.blobs.store import Files

_NO_LAYOUT = Layout()


@dataclass(frozen=True)
class Preparer:
    catalog: Catalog
    files: Files
    settings: Settings

    def prepare(self, spec: Spec, arguments: dict[str, Any], options: Options, *, as_json: bool = False) -> JobRequest:
        """Build the request for one call. `as_json` means that the arguments are JSON values, not Python objects."""
        named, alias = spec, spec.alias
        if alias:
            spec, arguments = alias.base, alias.complete(named.name, arguments, as_json=as_json)
        void = options.dry_run and spec.dry_run is None
        if options.dry_run:
            spec = spec.as_dry_run()
        declared = spec.declared
        binding = Binding(store := self.files.of(options.tenant))
        given = _validate(spec, arguments, as_json, Binding(store, fresh=True))
        frozen, layout, restored = _round_trip(spec, given, binding, self.settings.max_input)
        if len(binding.found) > limits.ARTIFACTS_PER_JOB:
            raise JobsealError(
                "too_large", f"A job may take {limits.ARTIFACTS_PER_JOB} files.", "Pack them in an archive."
            )
        for artifact in binding.found:
            store.require(artifact)
        call = _call(spec, frozen, _identity(spec, restored), options.mode, named.label if alias else None)
        request = JobRequest(
            id=secrets.token_hex(16),
            call=call,
            fingerprint=canonical.digest(call),
            tenant=options.tenant,
            principal=options.principal,
            tool=declared.name,
            version=declared.version,
            kind=declared.kind,
            effect=declared.effect,
            repeatable=int(spec.repeatable),
            queue=declared.queue,
            contract=with_layout(spec.contract) if layout else spec.contract,
            parameters=spec.parameters,
            timeout=round(declared.timeout * 1000),
            retries=declared.retries,
            submit_token=str(uuid.uuid4()) if declared.kind == "generation" else "",
            unset=layout.written_into(unset.record(given, restored) if frozen.count("{") > 1 else ""),
            provider=declared.provider or "",
            files=",".join({artifact.sha256: None for artifact in binding.found}),
            delay=0,
            priority=0,
            rule=rules.rule_for(named.declared, options.mode),
            alias=named.name if alias else None,
            hold=1 if named.declared.hold and not options.dry_run else None,
            dry_run=options.dry_run,
            void=void,
            workflow=1 if declared.workflow else None,
        )
        if declared.tags:
            request.tags = tags.write(tags.of_input(named.name, declared.tags, json.loads(frozen)))
        request.retention = spec.retention
        request.tighten(request.rule, options.mode)
        if not options.dry_run:
            request.sequences, request.merge = sequences.derive(spec, self.catalog.limits, options.tenant, frozen)
        request.apply(options)
        if declared.cost is not None:
            vars(request).update(_estimate(spec, restored, "quote" if options.dry_run else "estimate"))
        if declared.tokens is not None and not options.dry_run:
            request.tokens = _tokens(spec, restored)
        if declared.limit and not options.dry_run:
            request.gates = ",".join(_limiters(self.catalog, spec, options.tenant, frozen)) or None
        if declared.cache:
            request.cache_key = _cache_key(spec, request, restored)
            request.cache_ttl, request.code_digest = round(declared.cache * 1000), spec.code_digest
        if options.idempotency_key is not None:
            # A repeat is compared by the arguments as given, without defaults or the tool's version. Otherwise a
            # `default_factory` or a deploy would make the same call look different.
            given_call = [named.name, spec.signature.codec.dump(given, exclude_unset=True), options.dry_run]
            request.set_key(options.idempotency_key, given_call)
        return request


def _validate(spec: Spec, arguments: dict[str, Any], as_json: bool, binding: Binding) -> BaseModel:
    codec = spec.signature.codec
    try:
        if as_json:
            given = codec.read(canonical.plain(codec.with_exact_decimals(arguments)), binding)
        else:
            given = codec.validate(arguments, binding)
    except JobsealError:
        raise
    except ValidationError as error:
        raise spec.signature.refusal(spec.name, error) from None
    except Exception as error:
        raise _user_code_failed(spec, "A validator", error) from error
    return cast(BaseModel, given)


def _round_trip(spec: Spec, given: BaseModel, binding: Binding, limit: int) -> tuple[str, Layout, BaseModel]:
    """Freeze the input and check that it restores unchanged. Returns the JSON, its layout and the restored model."""
    codec = spec.signature.codec
    try:
        data = codec.dump(given)
        frozen = canonical.dumps(data)
        size = len(frozen.encode())
    except (ValueError, TypeError, RecursionError):
        raise _not_sealable(spec, _unwritable(spec, given)) from None
    if size > limit:
        raise JobsealError("too_large", f"The input is {size:,} bytes as JSON. The limit is {limit:,}.")
    if frozen.count("[") + frozen.count("{") > limits.JSON_DEPTH:
        canonical.check_depth(data)
    is_flat = not given.__pydantic_extra__ and values.are_atoms([*vars(given).values(), *data.values()])
    layout = _NO_LAYOUT if is_flat else Layout.of(data, codec.zones_in(given, data))
    # A model's fields are not in sorted order either, but its class restores their order without a stored layout.
    if layout and not layout.zones and _keeps_its_order(spec, given, frozen, Binding(binding.store)):
        layout = _NO_LAYOUT
    restored = _restored(spec, frozen, layout, binding)
    if found := difference(given, restored, ordered=False):
        raise _not_sealable(spec, iter([found]))
    if codec.dump(restored) != data:  # the worker checks this too, so refuse a job that would fail there
        raise _not_sealable(spec, iter([("", "It is written differently after it has been restored")]))
    return frozen, layout, restored


def _keeps_its_order(spec: Spec, given: BaseModel, frozen: str, binding: Binding) -> bool:
    """Whether the input's keys come back in their original order without a stored layout."""
    try:
        return difference(given, _restored(spec, frozen, _NO_LAYOUT, binding), ordered=True) is None
    except JobsealError:
        return False  # a validator may insist on the order


def _restored(spec: Spec, frozen: str, layout: Layout, binding: Binding) -> BaseModel:
    text = canonical.plain(layout.applied(json.loads(frozen))) if layout else frozen
    try:
        return cast(BaseModel, spec.signature.codec.restore(text, binding, with_zones=bool(layout.zones)))
    except ValidationError as error:
        raise _not_sealable(spec, ((f, f"Its stored form is refused: {why}") for f, why in problems(error))) from None
    except Exception as error:
        raise _not_sealable(spec, iter([("", f"A validator fails on its own output: {error!r}")])) from error


def _unwritable(spec: Spec, given: BaseModel) -> Iterator[tuple[str, str]]:
    """Each parameter that cannot be written as JSON, with the reason."""
    for name, value in vars(given).items():
        try:
            canonical.dumps(spec.signature.codec.dump(given, only=name)).encode()
        except UnicodeError:
            yield name, "It holds text that is not valid Unicode"
        except (ValueError, TypeError, RecursionError) as error:
            yield name, f"This `{type(value).__name__}` cannot be written as JSON ({error})"


def _identity(spec: Spec, arguments: BaseModel) -> str | None:
    try:
        return spec.identity(vars(arguments))
    except JobsealError:
        raise
    except Exception as error:
        raise _user_code_failed(spec, "The execution identity", error) from error


def _estimate(spec: Spec, arguments: BaseModel, field: str) -> dict[str, int | None]:
    try:
        return money.fields(field, spec.estimate(vars(arguments)))
    except Exception as error:
        raise _user_code_failed(spec, "The cost estimate", error) from error


def _tokens(spec: Spec, arguments: BaseModel) -> int:
    try:
        return tokens.count(spec.estimate(vars(arguments), "tokens"))
    except Exception as error:
        raise _user_code_failed(spec, "The token estimate", error) from error


def _cache_key(spec: Spec, request: JobRequest, arguments: BaseModel) -> str:
    try:
        return cache_keys.derive(spec, request.tenant, json.loads(request.call), request.unset, dict(vars(arguments)))
    except JobsealError:
        raise
    except Exception as error:
        raise _user_code_failed(spec, "The request", error) from error


def _limiters(catalog: Catalog, spec: Spec, tenant: str, frozen_input: str) -> Iterator[str]:
    for limit in (catalog.limits[name] for name in spec.declared.limit):
        if limit.per:
            yield limiter_name(limit, tenant if limit.per == "tenant" else json.loads(frozen_input)[limit.per])


def _call(spec: Spec, frozen_input: str, identity: str | None, mode: str, alias: str | None) -> str:
    """The call as canonical JSON. The keys are written by hand in sorted order, to reuse the frozen input as it is."""
    declared = spec.declared
    head = (f'"alias":"{alias}",' if alias else "") + ('"dry_run":true,' if spec.is_dry_run else "")
    return (
        f'{{{head}"effect":"{declared.effect}","format":{canonical.FORMAT},'
        f'"identity":{"null" if identity is None else canonical.dumps(identity)},'
        f'"input":{frozen_input},"mode":"{mode}",'
        f'"tool":"{declared.name}","version":"{declared.version}"}}'
    )


def _not_sealable(spec: Spec, wrong: Iterator[tuple[str, str]]) -> JobsealError:
    return field_errors("input_not_sealable", f"The input for `{spec.name}` would not survive being stored", wrong)


def _user_code_failed(spec: Spec, what: str, error: Exception) -> JobsealError:
    message = f"{what} of `{spec.name}` failed on this input: {type(error).__name__}: {error}."
    return JobsealError("invalid_input", scrub.message(message, limits.MESSAGE_CHARS))
