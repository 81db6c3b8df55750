"""Providers' health, and their webhooks."""

from fastapi import Request

from jobseal.base import limits
from jobseal.base.errors import JobsealError
from jobseal.deployment import Deployment
from jobseal.model.flow import REPAIR
from jobseal.model.jobs import Page
from jobseal.model.providers import ProviderInfo, Repair
from jobseal.storage.ledger import providers
from jobseal_api import auth
from jobseal_api.auth import Authenticated, Caller

router = auth.router("Providers")
signed_router = auth.signed_router("Providers")

WEBHOOK_BYTES = 16 * limits.MB  # some providers send the whole output


@router.get("/providers")
async def list_providers(caller: Authenticated) -> Page[ProviderInfo]:
    """Each provider's state, as the fleet last found it. Reading it calls no provider."""
    known = {name: ProviderInfo(name=name) for name in caller.deployment.provider_names()}
    infos = [info for _, info in sorted((known | await caller.run(providers.every())).items())]
    if caller.scope:  # what a provider said may be about another tenant's job
        infos = [info.model_copy(update={"message": None}) for info in infos]
    return Page[ProviderInfo](items=infos, next_cursor=None)


@router.post("/providers/{name}/pause")
async def pause_provider(name: str, caller: Authenticated) -> ProviderInfo:
    """Stop starting the provider's jobs. Jobs that were already sent to the provider are still polled."""
    return await caller.run(providers.act(await _managed(name, "paused", caller), "pause"))


@router.post("/providers/{name}/resume")
async def resume_provider(name: str, caller: Authenticated) -> ProviderInfo:
    return await caller.run(providers.act(await _managed(name, "resumed", caller), "resume"))


@router.post("/providers/{name}/repair")
async def repair_provider(name: str, caller: Authenticated) -> Repair:
    """Resume a provider's held jobs. If the provider has a repair hook, the hook first runs as a job."""
    hook = caller.deployment.catalog.find(REPAIR + await _managed(name, "repaired", caller), "1")
    if hook is None:
        return Repair(provider=await caller.run(providers.act(name, "repair")), job=None)
    options = caller.options(None).changed(priority=limits.PRIORITY)
    admission = caller.deployment.admission
    job = await caller.run(admission.admit(admission.prepare(hook, {}, options)))
    return Repair(provider=(await caller.run(providers.every())).get(name, ProviderInfo(name=name)), job=job)


@signed_router.post("/hooks/{name}", status_code=204)
async def receive_webhook(name: str, request: Request) -> None:
    """Receive a provider's signed notice that a job has changed. This only brings the next poll forward."""
    deployment: Deployment = request.app.state.deployment
    read = deployment.providers[name].read_webhook if name in deployment.providers else None
    if read is None:
        raise JobsealError("unknown_provider", f"No provider `{name[:64]}` takes webhooks here.")
    body = await Request(request.scope, auth.limited(request, WEBHOOK_BYTES)).body()
    if id := await read(request.headers, body):
        await deployment.ledger.arun(providers.poll_now(name, id))


async def _managed(name: str, done: str, caller: Caller) -> str:
    caller.must_manage("manage providers")
    if name not in caller.deployment.provider_names():
        raise JobsealError("unknown_provider", f"The app has no provider `{name[:64]}`.")
    await caller.acted(f"provider_{done}", provider=name)
    return name
