"""`coracle image pull`, from a registry on loopback and through a front that adds TLS, logins and faults."""

import base64
import contextlib
import http.client
import http.server
import json
import os
import pty
import subprocess
import threading

import pytest

from harness.images import Image, digest, entry, running_registry, tar

IMAGE = Image(tar(entry("base", b"1")), tar(entry("top", b"22")))
LOGIN = base64.b64encode(b"me:secret").decode()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        running.push(IMAGE, "team/app")
        yield running


class Front(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        front, given = self.server, self.headers["Authorization"]
        front.paths.append(self.path)
        if self.path.startswith("/token?service=test&scope=repository%3Ateam%2Fapp%3Apull"):
            return self.reply(200, b'{"token": "pass"}') if given == f"Basic {LOGIN}" else self.reply(401)
        if front.scheme and given != {"Basic": f"Basic {LOGIN}", "Bearer": "Bearer pass"}[front.scheme]:
            challenge = f'{front.scheme} realm="https://{front.host}/token",service="test"'
            return self.reply(401, headers={"WWW-Authenticate": challenge})
        with contextlib.closing(http.client.HTTPConnection(front.registry.host)) as backend:
            backend.request(
                "GET", self.path.removeprefix("http://registry.example"), headers={"Accept": self.headers["Accept"]}
            )
            response = backend.getresponse()
            return self.reply(response.status, front.edit(response.read()))

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def front(registry, certificate):
    with contextlib.ExitStack() as stack:

        def start(scheme=None, tls=True, edit=bytes):
            server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Front))
            vars(server).update(
                registry=registry, scheme=scheme, edit=edit, paths=[], host=f"127.0.0.1:{server.server_port}"
            )
            if tls:
                server.socket = certificate.server_context().wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


def configure(coracle, settings):
    coracle.home.mkdir(mode=0o700, exist_ok=True)
    (coracle.home / "registries.yaml").write_text(json.dumps(settings))


def pull(coracle, reference, **env):
    return coracle.run("image", "pull", reference, env={"DOCKER_CONFIG": str(coracle.folder), **env})


def listed(coracle):
    return [(i["reference"], i["id"], i["source"]) for i in json.loads(coracle("image", "list", "-o", "json"))]


@pytest.mark.parametrize("suffix", [":latest", "@" + IMAGE.index["digest"]], ids=["tag", "digest"])
def test_this_machines_image_is_chosen_from_an_index(coracle, registry, suffix):
    reference = f"{registry.host}/team/app{suffix}"
    assert pull(coracle, reference).stdout == f"Pulled image: {reference}\n"
    assert listed(coracle) == [(reference, digest(IMAGE.config), "pulled")]


def test_a_missing_tag_is_not_found(coracle, registry):
    result = pull(coracle, f"{registry.host}/team/app:ghost")
    assert result.returncode == 1
    assert result.stderr.endswith(": not found\n")


def test_known_layers_are_not_fetched_again(coracle, front):
    server = front(tls=False)
    configure(coracle, {server.host: {"plainHTTP": True}})
    for blobs in 3, 1:
        server.paths.clear()
        assert pull(coracle, f"{server.host}/team/app").returncode == 0
        assert sum("/blobs/" in path for path in server.paths) == blobs


def test_a_private_ca_must_be_named(coracle, front, certificate):
    server = front()
    assert "certificate" in pull(coracle, f"{server.host}/team/app").stderr
    configure(coracle, {server.host: {"ca": str(certificate.cert)}})
    assert pull(coracle, f"{server.host}/team/app").returncode == 0


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
def test_a_login_is_used_only_for_its_own_registry(coracle, front, certificate, scheme):
    server = front(scheme)
    configure(coracle, {server.host: {"ca": str(certificate.cert)}})
    for key, status in [("127.0.0.1:1", 1), (f"{server.host}/other", 1), (f"https://{server.host}/v1/", 0)]:
        (coracle.folder / "config.json").write_text(json.dumps({"auths": {key: {"auth": LOGIN}}}))
        result = pull(coracle, f"{server.host}/team/app")
        assert result.returncode == status
        assert ("pull access denied" in result.stderr) == bool(status)


@pytest.mark.parametrize("start", [b"\x1f\x8b", b'{"architecture"'], ids=["layer", "configuration"])
def test_altered_content_is_refused(coracle, front, certificate, start):
    server = front(edit=lambda body: body[:-1] + b"?" if body.startswith(start) else body)
    result = pull(coracle, f"{server.host}/team/app", SSL_CERT_FILE=str(certificate.cert))
    assert "unexpected digest" in result.stderr
    assert not listed(coracle)


def test_mirrors_are_tried_in_order_before_the_registry(coracle, front, registry):
    locked, origin = front("Basic", tls=False), front("Basic")
    configure(coracle, {origin.host: {"mirrors": [f"http://{locked.host}", f"http://{registry.host}/team"]}})
    assert pull(coracle, f"{origin.host}/app").returncode == 0
    assert locked.paths and not origin.paths


def test_a_proxy_in_the_environment_is_used(coracle, front):
    proxy = front(tls=False)
    configure(coracle, {"registry.example": {"plainHTTP": True}})
    result = pull(coracle, "registry.example/team/app", http_proxy=f"http://{proxy.host}", no_proxy="", NO_PROXY="")
    assert result.returncode == 0, result.stderr


def test_a_misspelt_setting_is_named(coracle, registry):
    configure(coracle, {registry.host: {"mirror": []}})
    result = pull(coracle, f"{registry.host}/team/app")
    assert result.returncode == 2
    assert f"registries.yaml: {registry.host}: mirror: expected" in result.stderr


def test_a_terminal_is_shown_progress(coracle, registry):
    ours, theirs = pty.openpty()
    subprocess.run(
        [coracle.program, "image", "pull", f"{registry.host}/team/app"], env=coracle.env, stderr=theirs, check=True
    )
    assert b"[" + b"=" * 30 + b"]" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
