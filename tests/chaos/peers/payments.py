"""A payment service on loopback that counts charges, and the calls that workers make to it."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


def charge(reference="", idempotency_key=""):
    headers = {"Reference": reference, "Idempotency-Key": idempotency_key}
    return httpx.post(os.environ["PAYMENTS_URL"], headers=headers, timeout=None, trust_env=False).text


def look_up(reference):
    return httpx.get(os.environ["PAYMENTS_URL"], headers={"Reference": reference}, trust_env=False).text or None


class Payments(ThreadingHTTPServer):
    """It makes the first charge and never answers that request, so that its worker can be killed at that point."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = self.charges = 0
        self.by_key, self.by_reference = {}, {}
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def charge(self, reference, key):
        self.requests += 1
        if not key or key not in self.by_key:
            self.charges += 1
            self.by_key[key] = self.by_reference[reference] = f"receipt-{self.charges}"
        return self.by_key[key]

    def server_close(self):
        self.closed.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        first = not self.server.requests
        receipt = self.server.charge(self.headers["Reference"], self.headers["Idempotency-Key"])
        if first:
            self.server.closed.wait()
        else:
            self.answer(receipt)

    def do_GET(self):
        self.answer(self.server.by_reference.get(self.headers["Reference"], ""))

    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
