"""Just enough of a WebSocket client to speak Kubernetes' stream protocols without kubectl."""

import socket
import struct
import urllib.parse


class WebSocket:
    """with WebSocket(api, "pods/web/exec", "v4.channel.k8s.io", command="true") as ws: ..."""

    def __init__(self, api, target, protocol, **query):
        url = urllib.parse.urlsplit(api.server)
        plain = socket.create_connection((url.hostname, url.port), timeout=30)
        self.socket = api.tls.wrap_socket(plain, server_hostname=url.hostname)
        self.reader = self.socket.makefile("rb")
        lines = [
            f"GET {api.path(target)}?{urllib.parse.urlencode(query, doseq=True)} HTTP/1.1",
            f"Host: {url.netloc}",
            f"Origin: {api.server}",
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
            f"Sec-WebSocket-Protocol: {protocol}",
        ]
        self.socket.sendall("".join(f"{line}\r\n" for line in [*lines, ""]).encode())
        head = list(iter(lambda: self.reader.readline().strip(), b""))
        assert head[0].split()[1] == b"101", head

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, message):
        """Sends a short binary message, under a mask of zeros."""
        assert len(message) < 126
        self.socket.sendall(bytes([0x82, 0x80 | len(message), 0, 0, 0, 0]) + message)

    def messages(self):
        """Yields each message until the server closes."""
        while header := self.reader.read(2):
            opcode, length = header[0] & 15, header[1]
            if length >= 126:
                form = "!H" if length == 126 else "!Q"
                (length,) = struct.unpack(form, self.reader.read(struct.calcsize(form)))
            payload = self.reader.read(length)
            if opcode == 8:
                return
            if opcode < 8:
                yield payload
