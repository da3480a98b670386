"""An HTTPS server on loopback that answers admission and conversion reviews with Python functions."""

import base64
import contextlib
import http.server
import json
import threading

from harness.objects import unique


def allow(patch=None, **response):
    """An admission response. `patch` is a list of JSON Patch operations."""
    if patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    return {"allowed": True, **response}


def deny(message, **status):
    return {"allowed": False, "status": {"message": message, **status}}


class Hook:
    """One URL. `client_config` goes into the webhook's configuration; `requests` is what it has been sent."""

    def __init__(self, answer, client_config):
        self.answer, self.client_config, self.requests = answer, client_config, []


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook, request = self.server.hooks[self.path.partition("?")[0]], review.pop("request")
        hook.requests.append(request)
        answer = hook.answer(request)
        if isinstance(answer, dict):
            answer = 200, json.dumps(review | {"response": {"uid": request["uid"], **answer}}).encode()
        status, body = answer
        with contextlib.suppress(OSError):  # the caller may have given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass


class WebhookServer(http.server.ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = certificate.server_context().wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.certificate, self.hooks = certificate, {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def serve(self, answer):
        """Returns a new Hook. answer(request) gives the review's response, or (HTTP status, raw body)."""
        path = "/" + unique("hook")
        url = f"https://127.0.0.1:{self.server_port}{path}"
        self.hooks[path] = Hook(answer, {"url": url, "caBundle": self.certificate.bundle})
        return self.hooks[path]
