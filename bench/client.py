"""A Kubernetes client that costs several times less per request than http.client: JSON over HTTP/1.1."""

import base64
import json
import re
import socket
import ssl
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

Json = dict[str, Any]
TIMEOUT = 120
now = time.perf_counter


class Failure(Exception):
    """The cluster did not do what the workload asked."""


class Api:
    """The one cluster and user of a kubeconfig."""

    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.url = urllib.parse.urlsplit(cluster["server"])
        self.tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        with tempfile.NamedTemporaryFile() as file:
            file.write(b"\n".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
            file.flush()
            self.tls.load_cert_chain(file.name)
        self.token: str | None = None  # sent as well, once set
        self.connection = Connection(self)

    def render(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> bytes:
        data = b"" if body is None else json.dumps(body, separators=(",", ":")).encode()
        head = [
            f"{method} {path} HTTP/1.1",
            f"Host: {self.url.netloc}",
            "User-Agent: bench",
            "Accept: application/json",
        ]
        if self.token:
            head.append(f"Authorization: Bearer {self.token}")
        if data:
            head += [f"Content-Type: {content_type}", f"Content-Length: {len(data)}"]
        return "\r\n".join(head).encode() + b"\r\n\r\n" + data

    def exchange(self, request: bytes) -> bytes:
        """Sends one rendered request, and returns the body of its 2xx reply."""
        self.connection.send(request)
        while not self.connection.receive():
            pass
        self.connection.check()
        return self.connection.take()

    def call(self, method: str, path: str, body: Json | None = None, content_type: str = "application/json") -> Json:
        reply: Json = json.loads(self.exchange(self.render(method, path, body, content_type)))
        return reply

    def watch(self, path: str) -> "Connection":
        """Opens a watch for the changes from now on."""
        version = self.call("GET", path + "?limit=1")["metadata"]["resourceVersion"]
        connection = Connection(self)
        connection.send(self.render("GET", f"{path}?watch=true&resourceVersion={version}"))
        while not connection.status:
            connection.receive()
        connection.check()
        return connection


class Connection:
    def __init__(self, api: Api) -> None:
        plain = socket.create_connection((api.url.hostname, api.url.port or 443), TIMEOUT)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = api.tls.wrap_socket(plain, server_hostname=api.url.hostname)
        self.status = 0
        self.unparsed = b""
        self.body: list[bytes] = []
        self.chunked = False
        self.left = 0  # of the body, or of its present chunk

    def send(self, request: bytes) -> None:
        self.status, self.unparsed, self.body = 0, b"", []
        self.socket.sendall(request)

    def take(self) -> bytes:
        body, self.body = b"".join(self.body), []
        return body

    def check(self) -> None:
        if self.status // 100 != 2:
            raise Failure(f"{self.status}: {self.take()[:300].decode(errors='replace')}")

    def receive(self) -> bool:
        """Reads once, adds to the body, and says whether the reply is complete."""
        data = self.socket.recv(65536)
        if not data:
            raise Failure("the server closed the connection")
        data, at = self.unparsed + data, 0
        if not self.status:
            end = data.find(b"\r\n\r\n")
            if end < 0:
                self.unparsed = data
                return False
            head, at = data[:end].lower(), end + 4
            length = re.search(rb"\ncontent-length: *(\d+)", head)
            self.status, self.chunked, self.left = int(head[9:12]), b"chunked" in head, int(length[1]) if length else 0
        while True:
            if piece := data[at : at + self.left]:
                self.body.append(piece)
                at, self.left = at + len(piece), self.left - len(piece)
            end = data.find(b"\r\n", at + 1)  # a size line follows the previous chunk's CRLF
            if self.left or not self.chunked or end < 0:
                self.unparsed = data[at:]
                return not self.left and not self.chunked
            self.left = int(data[at:end].split(b";")[0], 16)
            if not self.left:
                self.unparsed = data[at:]
                return data.endswith(b"\r\n\r\n", end)
            at = end + 2

    def events(self) -> Iterator[bytes]:
        """The events of a watch, undecoded."""
        rest, ended, deadline = b"", False, now() + TIMEOUT
        while not ended and now() < deadline:
            *lines, rest = (rest + self.take()).split(b"\n")
            yield from lines
            ended = self.receive()
        raise Failure("the watch ended" if ended else "timed out")
