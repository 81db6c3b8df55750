"""The protocols of providers that make files."""

import json
from datetime import UTC, datetime
from email.message import Message
from email.parser import BytesParser
from typing import Any

from jobseal.testing.simulator.books import Books, Charge, Reply, Request, Route


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def form_file(request: Request) -> tuple[str, bytes]:
    form = BytesParser().parsebytes(f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body)
    part: Message = next(part for part in form.walk() if part.get_filename())
    content = part.get_payload(decode=True)
    return str(part.get_filename()), content if isinstance(content, bytes) else b""


def replicate(books: Books) -> list[Route]:
    def view(charge: Charge) -> dict[str, Any]:
        model, _, version = charge.extra["version"].partition(":")
        return {
            "id": charge.id,
            "model": model,
            "version": version or "hidden",
            "status": books.status(
                charge, working="processing", done="succeeded", failed="failed", cancelled="canceled"
            ),
            "input": charge.input,
            "output": [f"{books.url}/delivery/{charge.id}.bin"] if charge.state == "done" else None,
            "error": "The model failed." if charge.state == "failed" else None,
            "logs": "",
            "webhook": charge.extra.get("webhook"),
            "created_at": iso(charge.created),
            "urls": {"get": f"{books.url}/v1/predictions/{charge.id}"},
        }

    def submit(request: Request) -> Reply:
        body = json.loads(request.body)
        return 201, view(books.charge(body["input"], version=body["version"], webhook=body.get("webhook")))

    def cancel(request: Request, id: str) -> Reply:
        books.get(id).cancel()
        return 200, view(books.get(id))

    def listing(request: Request) -> Reply:
        end = int(request.query.get("cursor", len(books.charges)))
        following = f"{books.url}/v1/predictions?cursor={end - 100}" if end > 100 else None
        return 200, {"next": following, "previous": None, "results": [view(c) for c in books.charges[:end][::-1][:100]]}

    return [
        ("POST /v1/predictions", "submit", submit),
        ("GET /v1/predictions", "find", listing),
        (r"GET /v1/predictions/(\w+)", "poll", lambda request, id: (200, view(books.get(id)))),
        (r"POST /v1/predictions/(\w+)/cancel", "cancel", cancel),
    ]


def fal(books: Books) -> list[Route]:
    def submit(request: Request, app: str) -> Reply:
        id = books.charge(json.loads(request.body), webhook=request.query.get("fal_webhook")).id
        base = f"{books.url}/{app}/requests/{id}"
        return 200, {
            "request_id": id,
            "response_url": base,
            "status_url": f"{base}/status",
            "cancel_url": f"{base}/cancel",
        }

    def status(request: Request, id: str) -> Reply:
        charge = books.get(id)
        said = {"status": books.status(charge, working="IN_PROGRESS", failed="COMPLETED"), "logs": []}
        if charge.state in ("working", "done"):
            return 202 if charge.state == "working" else 200, said
        return 200, said | {"error": f"The request is {charge.state}.", "error_type": "runner_error"}

    def result(request: Request, id: str) -> Reply:
        if books.get(id).state != "done":
            return 400, {"detail": "The request has no result."}
        return 200, {"images": [{"url": f"{books.url}/delivery/{id}.bin", "content_type": "image/png"}], "seed": 7}

    def cancel(request: Request, id: str) -> Reply:
        if books.get(id).state != "working":
            return 400, {"status": "ALREADY_COMPLETED"}
        books.get(id).cancel(books.seconds_to_cancel)
        return 202, {"status": "CANCELLATION_REQUESTED"}

    def history(request: Request) -> Reply:
        items = [{"request_id": c.id, "sent_at": iso(c.created), "json_input": c.input} for c in books.charges[::-1]]
        return 200, {"items": items, "next_cursor": None, "has_more": False}

    one = r"/[\w-]+/[\w-]+/requests/(\w+)"
    return [
        (r"GET /\.well-known/jwks\.json", "keys", lambda request: (200, books.published_keys)),
        ("GET /v1/models/requests/by-endpoint", "find", history),
        (f"GET {one}/status", "poll", status),
        (f"GET {one}", "result", result),
        (f"PUT {one}/cancel", "cancel", cancel),
        (r"POST /([\w-]+/[\w-]+)(?:/.*)?", "submit", submit),
    ]


def comfyui(books: Books) -> list[Route]:
    def submit(request: Request) -> Reply:
        body = json.loads(request.body)
        return 200, {
            "prompt_id": books.charge(body["prompt"], body.get("prompt_id")).id,
            "number": 1,
            "node_errors": {},
        }

    def queue(request: Request) -> Reply:
        running = [[number, charge.id] for number, charge in enumerate(books.charges) if charge.state == "working"]
        return 200, {"queue_running": running, "queue_pending": []}

    def history(request: Request, id: str) -> Reply:
        for charge in (charge for charge in books.charges if charge.id == id and charge.state != "working"):
            made = {"9": {"images": [{"filename": f"{id}.png", "subfolder": "", "type": "output"}]}}
            status = {"status_str": books.status(charge, done="success", failed="error"), "messages": []}
            return 200, {id: {"outputs": made if charge.state == "done" else {}, "status": status}}
        return 200, {}

    def interrupt(request: Request) -> Reply:
        books.get(json.loads(request.body)["prompt_id"]).cancel()
        return 200, {}

    return [
        ("POST /prompt", "submit", submit),
        ("GET /queue", "poll", queue),
        (r"GET /history/([\w-]+)", "poll", history),
        ("POST /queue", "cancel", lambda request: (200, {})),
        ("POST /interrupt", "cancel", interrupt),
        ("POST /upload/image", "upload", lambda request: (200, {"name": form_file(request)[0], "type": "input"})),
        (
            "GET /view",
            "download",
            lambda request: books.output(request, request.query["filename"].removesuffix(".png")),
        ),
    ]


def plain(books: Books) -> list[Route]:
    def view(charge: Charge) -> dict[str, Any]:
        status = books.status(charge, working="working", done="done", failed="failed", cancelled="cancelled")
        return {"id": charge.id, "status": status, "file": f"{books.url}/delivery/{charge.id}.bin"}

    def search(request: Request) -> Reply:
        return 200, [view(charge) for charge in books.charges if charge.input.get("token") == request.query["token"]]

    def cancel(request: Request, id: str) -> Reply:
        books.get(id).cancel()
        return 200 if books.get(id).cancel_requested else 409, {}

    return [
        ("POST /jobs", "submit", lambda request: (201, view(books.charge(json.loads(request.body))))),
        ("GET /jobs", "find", search),
        (r"GET /jobs/(\w+)", "poll", lambda request, id: (200, view(books.get(id)))),
        (r"DELETE /jobs/(\w+)", "cancel", cancel),
    ]
