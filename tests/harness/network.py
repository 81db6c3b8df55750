"""Hosts on a private network, each a network namespace. The machine's own network is never changed.

A namespace has no name, and lasts only as long as its processes. One of them makes sockets in it for the test.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from tests.harness.ports import free_port

_HOLD = """
import socket
line = socket.socket(fileno=0)
while line.recv(1):
    with socket.socket() as made:
        socket.send_fds(line, [b"."], [made.fileno()])
"""
_ROOT = os.geteuid() == 0


class Host:
    def __init__(self, unshare, address):
        self.address = address
        self._line, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs:
            self._holder = subprocess.Popen([*unshare, "--net", sys.executable, "-ISc", _HOLD], stdin=theirs)
        self.pid = self._holder.pid
        try:
            self.socket().close()
        except (OSError, ValueError):
            raise AssertionError("A network namespace takes root, or unprivileged user namespaces.") from None
        self.ip("link set lo up")

    @property
    def enter(self):
        """What goes before a command to run it here."""
        return ["nsenter", f"--target={self.pid}", "--net", *([] if _ROOT else ["--user", "--preserve-credentials"])]

    def ip(self, *commands):
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join([*commands, ""]), text=True, check=True)

    def socket(self):
        with self._lock:
            self._line.send(b".")
            (descriptor,) = socket.recv_fds(self._line, 1, 1)[1]
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def close(self):
        self._holder.kill()
        self._holder.wait()
        self._line.close()


class Network:
    def __init__(self):
        self.switch = Host(["unshare", *([] if _ROOT else ["--map-root-user"])], "10.0.0.1")
        self.switch.ip("link add name hub type bridge", "address add 10.0.0.1/24 dev hub", "link set hub up")
        self._hosts, self._listeners = [], []

    def host(self):
        self._hosts.append(host := Host([*self.switch.enter, "unshare"], f"10.0.0.{len(self._hosts) + 2}"))
        self.switch.ip(f"link add name to{host.pid} type veth peer name eth0 netns {host.pid}")
        self.plug(host)
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def plug(self, host):
        self.switch.ip(f"link set to{host.pid} master hub up")

    def unplug(self, host):
        """Its packets vanish. Neither end is told, and no connection is closed."""
        self.switch.ip(f"link set to{host.pid} nomaster")

    def offer(self, port):
        """Let the hosts reach a server that the test runs on loopback. Gives its HOST:PORT for them."""
        self._forward(self.switch.socket(), (self.switch.address, port), socket.socket, ("127.0.0.1", port))
        return f"{self.switch.address}:{port}"

    def publish(self, host, port):
        """Let the test reach a host's HTTP server, from another host's side. Gives its URL."""
        self._forward(socket.socket(), ("127.0.0.1", own := free_port()), self.switch.socket, (host.address, port))
        return f"http://127.0.0.1:{own}"

    def _forward(self, listener, address, new_socket, target):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(128)
        self._listeners.append(listener)

        def serve(client):
            with suppress(OSError, ValueError), client, new_socket() as server:
                server.connect(target)
                replies = _start(_copy, server, client)
                _copy(client, server)
                replies.join()

        def accept():
            with suppress(OSError), listener:
                while True:
                    _start(serve, listener.accept()[0])

        _start(accept)

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
        for host in (*self._hosts, self.switch):
            host.close()


def _start(function, *arguments):
    (thread := threading.Thread(target=function, args=arguments, daemon=True)).start()
    return thread


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
