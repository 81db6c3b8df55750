"""The protocols of providers that run batches. A batch that ends early has answered its first request only."""

import json
from typing import Any

from jobseal.testing.simulator.books import Books, Charge, File, Reply, Request, Route
from jobseal.testing.simulator.media import form_file, iso


def _answered(charge: Charge) -> int:
    return {"done": len(charge.input), "expired": 1, "cancelled": 1}.get(charge.state, 0)


def _lines(rows: list[dict[str, Any]]) -> Reply:
    return 200, File("".join(json.dumps(row) + "\n" for row in rows).encode(), "application/jsonl")


def openai(books: Books) -> list[Route]:
    uploads: list[bytes] = []

    def upload(request: Request) -> Reply:
        name, content = form_file(request)
        uploads.append(content)
        about = {"bytes": len(content), "created_at": 0, "filename": name, "purpose": "batch", "status": "processed"}
        return 200, {"id": f"file-{uploads.index(content)}", "object": "file", **about}

    def view(charge: Charge) -> dict[str, Any]:
        working, answered = "cancelling" if charge.cancel_requested else "in_progress", _answered(charge)
        names = {"done": "completed", "failed": "failed", "expired": "expired", "cancelled": "cancelled"}
        return charge.extra | {
            "id": charge.id,
            "object": "batch",
            "status": books.status(charge, working=working, **names),
            "created_at": int(charge.created),
            "output_file_id": f"output-{charge.id}" if answered else None,
            "error_file_id": f"errors-{charge.id}" if 0 < answered < len(charge.input) else None,
            "errors": {"data": [{"message": "The batch is not valid."}]} if charge.state == "failed" else None,
            "request_counts": {"total": len(charge.input), "completed": answered, "failed": 0},
        }

    def submit(request: Request) -> Reply:
        body = json.loads(request.body)
        lines = uploads[int(body["input_file_id"].removeprefix("file-"))].splitlines()
        return 200, view(books.charge([json.loads(line) for line in lines], **body))

    def cancel(request: Request, id: str) -> Reply:
        books.get(id).cancel(books.seconds_to_cancel)
        return 200, view(books.get(id))

    def listing(request: Request) -> Reply:
        newest = books.charges[::-1]
        start = [charge.id for charge in newest].index(request.query["after"]) + 1 if "after" in request.query else 0
        end = start + int(request.query.get("limit", 20))
        return 200, {
            "object": "list",
            "data": [view(charge) for charge in newest[start:end]],
            "has_more": end < len(newest),
        }

    def content(request: Request, kind: str, id: str) -> Reply:
        ids, answered = [line["custom_id"] for line in books.get(id).input], _answered(books.get(id))
        if kind == "errors":
            return _lines(
                [{"custom_id": each, "response": None, "error": {"code": "batch_expired"}} for each in ids[answered:]]
            )
        return _lines(
            [
                {"custom_id": each, "response": {"status_code": 200, "body": {}}, "error": None}
                for each in ids[:answered]
            ]
        )

    return [
        ("POST /v1/files", "upload", upload),
        ("POST /v1/batches", "submit", submit),
        ("GET /v1/batches", "find", listing),
        (r"GET /v1/batches/(\w+)", "poll", lambda request, id: (200, view(books.get(id)))),
        (r"POST /v1/batches/(\w+)/cancel", "cancel", cancel),
        (r"GET /v1/files/(output|errors)-(\w+)/content", "download", content),
    ]


def anthropic(books: Books) -> list[Route]:
    base = "/v1/messages/batches"

    def outcomes(charge: Charge) -> list[str]:
        rest = {"working": "processing", "cancelled": "canceled", "expired": "expired"}.get(charge.state, "errored")
        return ["succeeded" if number < _answered(charge) else rest for number in range(len(charge.input))]

    def view(charge: Charge) -> dict[str, Any]:
        kinds = ("processing", "succeeded", "errored", "canceled", "expired")
        working = "canceling" if charge.cancel_requested else "in_progress"
        return {
            "id": charge.id,
            "type": "message_batch",
            "processing_status": books.status(charge, working=working, failed="ended"),
            "request_counts": {kind: outcomes(charge).count(kind) for kind in kinds},
            "results_url": None if charge.state == "working" else f"{books.url}{base}/{charge.id}/results",
            "created_at": iso(charge.created),
            "expires_at": iso(charge.created + 86_400),
        }

    def cancel(request: Request, id: str) -> Reply:
        books.get(id).cancel(books.seconds_to_cancel)
        return 200, view(books.get(id))

    def results(request: Request, id: str) -> Reply:
        pairs = zip(books.get(id).input, outcomes(books.get(id)), strict=True)
        return _lines([{"custom_id": asked["custom_id"], "result": {"type": kind}} for asked, kind in pairs])

    return [
        (f"POST {base}", "submit", lambda request: (200, view(books.charge(json.loads(request.body)["requests"])))),
        (rf"GET {base}/(\w+)", "poll", lambda request, id: (200, view(books.get(id)))),
        (rf"POST {base}/(\w+)/cancel", "cancel", cancel),
        (rf"GET {base}/(\w+)/results", "download", results),
    ]
