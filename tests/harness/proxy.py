import socket
import threading
from contextlib import suppress

from tests.harness.ports import free_port


class Proxy:
    """Stands between clients and a Redis on loopback, and misbehaves when told to.

    `lose_reply(request)` is asked about each request. If it says yes, Redis carries the request out,
    and the client's connection is cut in place of the reply.
    """

    def __init__(self, server):
        self.port = free_port()
        self.url = server.url.replace(f":{server.port}/", f":{self.port}/")
        self.lose_reply = lambda request: False
        self.lost = 0
        self._refusals = 0
        self._target = ("127.0.0.1", server.port)
        self._sockets = set()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=512)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for connection in list(self._sockets):
            _hang_up(connection)

    def refuse(self):
        """Cut every connection, and each new one until `admit`."""
        self._refusals += 1
        self.cut()

    def admit(self):
        self._refusals -= 1

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            if self._refusals:
                return
            with socket.create_connection(self._target) as upstream:
                doomed = threading.Event()
                for end in (client, upstream):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.add(client)
                replies = threading.Thread(target=self._relay_replies, args=(upstream, client, doomed), daemon=True)
                replies.start()
                try:
                    while request := client.recv(65536):
                        if self.lose_reply(request):
                            doomed.set()
                        upstream.sendall(request)
                finally:
                    self._sockets.discard(client)
                    _hang_up(upstream)
                    replies.join()

    def _relay_replies(self, upstream, client, doomed):
        with suppress(OSError):
            while reply := upstream.recv(65536):
                if doomed.is_set():
                    self.lost += 1
                    break
                client.sendall(reply)
        _hang_up(client)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
