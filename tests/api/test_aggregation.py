"""The aggregation layer, with an extension API server of our own on loopback."""

import http.server
import json
import ssl
import threading

import pytest

from harness import condition, obj, unique, wait_until
from harness.pki import Certificate

GROUP = "flowers.example.test"
RESOURCES = [
    {
        "name": "roses",
        "singularName": "rose",
        "kind": "Rose",
        "namespaced": True,
        "verbs": ["get"],
        "shortNames": ["ro"],
    },
    {"name": "roses/scent", "singularName": "", "kind": "Rose", "namespaced": True, "verbs": ["get"]},
    {
        "name": "tulips",
        "singularName": "tulip",
        "kind": "Tulip",
        "namespaced": True,
        "verbs": ["get", "list", "watch", "delete"],
    },
]


class Extension(http.server.BaseHTTPRequestHandler):
    """Answers a GET of any rose with what it was told of the caller, and keeps the tulips that a test gives it."""

    def tulips(self):
        """Those that the path selects."""
        path = self.path.partition("?")[0].removeprefix(f"/apis/{GROUP}/v1")
        return [
            tulip
            for tulip in self.server.tulips
            if path == "/tulips" or "/namespaces/{namespace}/tulips/{name}".format(**tulip["metadata"]).startswith(path)
        ]

    def do_DELETE(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for tulip in self.tulips():
            self.server.tulips.remove(tulip)
        self.answer({"apiVersion": "v1", "kind": "Status", "status": "Success"})

    def do_GET(self):
        if "watch=true" in self.path:
            self.send_error(410)  # which makes the client list again
            return
        if self.path.partition("?")[0].endswith("/tulips"):
            body = {
                "apiVersion": f"{GROUP}/v1",
                "kind": "TulipList",
                "metadata": {"resourceVersion": "1"},
                "items": self.tulips(),
            }
        elif self.path == f"/apis/{GROUP}/v1":
            body = {
                "apiVersion": "v1",
                "kind": "APIResourceList",
                "groupVersion": f"{GROUP}/v1",
                "resources": RESOURCES,
            }
        elif "/roses/" in self.path:
            told = {name: self.headers.get_all(name) for name in ("X-Remote-User", "X-Remote-Group", "Authorization")}
            body = obj(f"{GROUP}/v1", "Rose", "red", told=told, proxy=self.connection.getpeercert()["subject"][0][0][1])
        else:
            self.send_error(404)
            return
        self.answer(body)

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def tulips():
    return []


@pytest.fixture
def extension(api, tmp_path, tulips):
    """The APIService of a running extension server that trusts only the published front proxy."""
    path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
    certificate = Certificate(tmp_path, f"DNS:flowers.{api.namespace}.svc")
    tls = certificate.server_context()
    tls.load_verify_locations(
        cadata=wait_until(lambda: api.request("GET", path).json["data"])["requestheader-client-ca-file"]
    )
    tls.verify_mode = ssl.CERT_REQUIRED
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Extension) as server:
        server.tulips = tulips
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        reference = {"namespace": api.namespace, "name": "flowers", "port": server.server_port}
        spec = {
            "group": GROUP,
            "version": "v1",
            "groupPriorityMinimum": 100,
            "versionPriority": 10,
            "service": reference,
            "caBundle": certificate.bundle,
        }
        yield api.create(obj("apiregistration.k8s.io/v1", "APIService", f"v1.{GROUP}", spec=spec))
        server.shutdown()


def wait_for_reason(api, service, reason):
    wait_until(lambda: condition(api.get(service), "Available")["reason"] == reason)


def test_an_extension_server_answers_for_its_group(api, kubectl, extension, certificate):
    rose = f"/apis/{GROUP}/v1/namespaces/{api.namespace}/roses/red"
    wait_for_reason(api, extension, "ServiceNotFound")
    wait_until(lambda: api.request("GET", rose).status == 503)

    api.create(obj("v1", "Service", "flowers", spec={"type": "ExternalName", "externalName": "localhost"}))
    wait_for_reason(api, extension, "Passed")
    wait_until(lambda: kubectl.run("get", "ro", "red").returncode == 0)
    assert api.impersonating("ann").request("GET", rose).status == 403

    ann = api.impersonating("ann", "system:masters")
    answer = ann.request("GET", rose, headers={"X-Remote-Group": "forged"}).checked()
    assert answer["proxy"] == "front-proxy-client"
    assert answer["told"] == {
        "X-Remote-User": ["ann"],
        "X-Remote-Group": ["system:masters", "system:authenticated"],
        "Authorization": None,
    }

    api.patch(extension, {"spec": {"caBundle": certificate.bundle}})
    wait_until(lambda: api.request("GET", rose).status == 503)
    api.delete(extension)
    wait_until(lambda: api.request("GET", rose).status == 404)


@pytest.mark.coracle_only
def test_its_objects_go_with_their_owner_and_with_their_namespace(api, extension, tulips):
    owner = api.create(obj("v1", "ConfigMap", "owner"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    bed = api.create(obj("v1", "Namespace", unique("bed")))
    for name, metadata in {
        "kept": {"namespace": api.namespace},
        "owned": {"namespace": api.namespace, "ownerReferences": [reference]},
        "planted": {"namespace": bed["metadata"]["name"]},
    }.items():
        tulips.append(obj(f"{GROUP}/v1", "Tulip", name, {"uid": name, "resourceVersion": "1", **metadata}))
    api.create(obj("v1", "Service", "flowers", spec={"type": "ExternalName", "externalName": "localhost"}))
    wait_for_reason(api, extension, "Passed")

    api.delete(owner)
    wait_until(lambda: [tulip["metadata"]["name"] for tulip in tulips] == ["kept", "planted"])
    api.delete(bed)
    wait_until(lambda: not api.exists(bed))
    assert [tulip["metadata"]["name"] for tulip in tulips] == ["kept"]
    api.delete(extension)


def test_built_in_and_custom_groups_have_local_api_services(api):
    wait_until(lambda: api.exists("apiservices/v1.apps"))
    assert condition(api.get("apiservices/v1.apps"), "Available")["reason"] == "Local"

    group = unique("g") + ".example.test"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"}, "versions": [version]}
    definition = api.create(obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"things.{group}", spec=spec))
    wait_until(lambda: api.exists(f"apiservices/v1.{group}"))
    api.delete(definition)
    wait_until(lambda: not api.exists(f"apiservices/v1.{group}"))
