"""The API's routes for operators, which the `jobseal` command calls and `Client` does not offer.

Where a command prints a reply unchanged, the reply stays a JSON `Document`. That way `--json` also shows fields that a
newer API has added.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import httpx

from jobseal.base.action import Action
from jobseal.client.http import Http
from jobseal.client.remote import segment
from jobseal.model.bulk import BulkOutcome
from jobseal.model.costs import Costs
from jobseal.model.erasure import Erasure
from jobseal.model.failure_groups import Failures
from jobseal.model.history import Ancestry, Export, Findings, FoundJobs

Document = dict[str, Any]
SkillChange = Literal["activate", "retire", "attach", "detach"]


class Management:
    def __init__(self, http: Http) -> None:
        self._http = http

    # Queues, limits and tenants

    def queues(self) -> Action[Document]:
        return self._document("GET", "queues")

    def pause_queue(self, name: str) -> Action[Document]:
        return self._document("POST", "queues", name, "pause")

    def resume_queue(self, name: str) -> Action[Document]:
        return self._document("POST", "queues", name, "resume")

    def limits(self) -> Action[Document]:
        return self._document("GET", "limits")

    def change_limit(self, name: str, changes: Document) -> Action[Document]:
        return self._document("POST", "limits", name, body=changes)

    def tenant(self, name: str) -> Action[Document]:
        return self._document("GET", "tenants", name)

    def change_tenant(self, name: str, changes: Document) -> Action[Document]:
        return self._document("POST", "tenants", name, body=changes)

    # The cache

    def clear_cache(self, tenant: str | None, tool: str | None) -> Action[Document]:
        return self._http.request(dict, "DELETE", "/v1/cache", query={"tenant": tenant, "tool": tool}, waits=120)

    # Schedules and webhooks

    def schedules(self, tenant: str | None, cursor: str | None) -> Action[Document]:
        return self._document("GET", "schedules", query={"tenant": tenant, "cursor": cursor})

    def put_schedule(self, schedule: Document) -> Action[Document]:
        return self._document("POST", "schedules", body=schedule)

    def pause_schedule(self, name: str, tenant: str | None) -> Action[Document]:
        return self._document("POST", "schedules", name, "pause", query={"tenant": tenant})

    def resume_schedule(self, name: str, tenant: str | None) -> Action[Document]:
        return self._document("POST", "schedules", name, "resume", query={"tenant": tenant})

    def remove_schedule(self, name: str, tenant: str | None) -> Action[Document]:
        return self._document("DELETE", "schedules", name, query={"tenant": tenant})

    def deliveries(self, subject: str | None, tenant: str | None) -> Action[Document]:
        return self._document("GET", "webhooks", query={"subject": subject, "tenant": tenant})

    def webhook_secret(self, tenant: str | None) -> Action[str]:
        return self._http.request(lambda reply: reply["secret"], "GET", "/v1/webhooks/secret", query={"tenant": tenant})

    # Skills

    def skills(self, tenant: str | None, cursor: str | None) -> Action[Document]:
        return self._document("GET", "skills", query={"tenant": tenant, "cursor": cursor})

    def skill(self, name: str, version: str | None, *, shared: bool, tenant: str | None) -> Action[Document]:
        return self._document("GET", "skills", name, query={"version": version, "shared": shared, "tenant": tenant})

    def add_skill(self, skill: Document) -> Action[Document]:
        return self._document("POST", "skills", body=skill)

    def change_skill(self, name: str, change: SkillChange, details: Document) -> Action[Document]:
        return self._document("POST", "skills", name, change, body=details)

    def resolve_skills(self, wanted: list[str], tenant: str | None) -> Action[Document]:
        return self._document("POST", "skills", "resolve", body={"wanted": wanted, "tenant": tenant})

    # History

    def search_history(self, query: Document, cursor: str | None, limit: int) -> Action[Findings]:
        query = query | {"cursor": cursor, "limit": limit}
        return self._http.request(Findings.model_validate, "GET", "/v1/history", query=query)

    def search_jobs(self, query: Document, cursor: str | None, limit: int) -> Action[FoundJobs]:
        query = query | {"cursor": cursor, "limit": limit}
        return self._http.request(FoundJobs.model_validate, "GET", "/v1/history/jobs", query=query)

    def event(self, id: str) -> Action[Document]:
        return self._document("GET", "history", id)

    def ancestry(self, id: str) -> Action[Ancestry]:
        return self._http.request(Ancestry.model_validate, "GET", f"/v1/jobs/{segment(id)}/ancestry")

    def export_history(self, query: Document, cursor: str | None) -> Action[Export]:
        body = query | {"cursor": cursor}
        return self._http.request(Export.model_validate, "POST", "/v1/history/export", body=body, waits=30)

    def download_export(self, export: Export, destination: Path) -> Action[Path]:
        """Fetch the file from the API's own address, because the link's public address may be unreachable here."""
        path = "/files/" + httpx.URL(export.url).path.rpartition("/files/")[2]
        return self._http.download(path, export.artifact.sha256, destination)

    # Many jobs at once

    def failures(self, where: Document) -> Action[Failures]:
        return self._http.request(Failures.model_validate, "GET", "/v1/failures", query=where)

    def costs(self, query: Document) -> Action[Costs]:
        return self._http.request(Costs.model_validate, "GET", "/v1/costs", query=query, waits=300)

    def cancel_jobs(self, ids: list[str]) -> Action[BulkOutcome]:
        return self._bulk("/v1/jobs/cancel", {"ids": ids})

    def erase_jobs(self, selection: Document, cursor: str | None) -> Action[Erasure]:
        body = selection | {"cursor": cursor}
        return self._http.request(Erasure.model_validate, "POST", "/v1/jobs/erase", body=body, waits=3600)

    def retry_jobs(self, ids: list[str], *, confirm: bool, fresh: bool) -> Action[BulkOutcome]:
        return self._bulk("/v1/failures/retry", {"ids": ids, "confirm": confirm, "fresh": fresh})

    def resolve_jobs(self, attempts: dict[str, int], outcome: str, result: Any) -> Action[BulkOutcome]:
        return self._bulk("/v1/failures/resolve", {"attempts": attempts, "outcome": outcome, "result": result})

    def release_jobs(self, ids: list[str]) -> Action[BulkOutcome]:
        return self._bulk("/v1/holds/release", {"ids": ids})

    def _bulk(self, path: str, body: Document) -> Action[BulkOutcome]:
        # Never resent. If the reply was lost, a repeat would report what the first request did as done by another.
        return self._http.request(BulkOutcome.model_validate, "POST", path, body=body, once=True)

    def _document(self, method: str, *path: str, **request: Any) -> Action[Document]:
        return self._http.request(dict, method, "/v1/" + "/".join(map(segment, path)), **request)


def all_pages(page: Callable[[str | None], Action[Document]]) -> Document:
    """Join every page of a list into one document. `page` takes a cursor."""
    reply = page(None).run()
    while cursor := reply["next_cursor"]:
        more = page(cursor).run()
        reply = more | {"items": reply["items"] + more["items"]}
    return reply
