"""Streams reach a node in another process: here, a stand-in for its kubelet on loopback."""

import http.server
import ipaddress
import ssl
import threading
import urllib.parse

import pytest

from harness import obj, pod, unique
from harness.csr import issue_certificate
from harness.websocket import WebSocket


class Kubelet(http.server.BaseHTTPRequestHandler):
    """Answers with the path that it was asked for, over a WebSocket if need be."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.path.encode()
        if self.headers["Upgrade"]:
            self.send_response(101)
            self.send_header("Connection", "Upgrade")
            self.send_header("Upgrade", "websocket")
            body = bytes([0x82, len(body)]) + body
            self.close_connection = True
        else:
            self.send_response(400 if "previous" in self.path else 200)
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def node(api, kubectl, tmp_path):
    """The name of a Node with that kubelet and the pod `far`."""
    name = unique("far")
    subject, address = f"CN=system:node:{name},O=system:nodes", ipaddress.ip_address("127.0.0.1")
    (tmp_path / "pem").write_bytes(
        b"".join(issue_certificate(api, kubectl, subject, signer="kubelet-serving", address=address))
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Kubelet) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        api.create(obj("v1", "Node", name, spec={"unschedulable": True}, status=status))
        api.create(pod("far", nodeName=name))
        yield name
        server.shutdown()
        api.delete("pods/far", gracePeriodSeconds=0)


def test_requests_arrive_in_the_kubelets_terms(api, kubectl, node):
    assert kubectl("logs", "far", "--tail=3") == f"/containerLogs/{api.namespace}/far/main?tailLines=3"
    assert "(BadRequest): /containerLogs/" in kubectl.run("logs", "far", "--previous").stderr

    with WebSocket(api, "pods/far/exec", "v4.channel.k8s.io", command=["a b", "c&d"], stdout="true") as socket:
        url = urllib.parse.urlsplit(next(socket.messages()).decode())
    assert url.path == f"/exec/{api.namespace}/far/main"
    assert urllib.parse.parse_qs(url.query) == {"command": ["a b", "c&d"], "output": ["1"]}
