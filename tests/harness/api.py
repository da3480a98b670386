"""A small Kubernetes client that shows tests exactly what the server said."""

import base64
import contextlib
import copy
import dataclasses
import http.client
import json
import re
import ssl
import tempfile
import urllib.parse
from pathlib import Path

import yaml

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"


@dataclasses.dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def message(self):
        """The message of a Status reply."""
        return self.json["message"]

    @property
    def warnings(self):
        quoted = [re.fullmatch(r'299 - "(.*)"', value)[1] for value in self.headers.get_all("Warning", [])]
        return [re.sub(r"\\(.)", r"\1", text) for text in quoted]

    def checked(self):
        """The decoded body of a 2xx reply; ApiError for any other."""
        if self.status // 100 != 2:
            raise ApiError(self)
        return self.json


class ApiError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status} {response.body.decode(errors='replace')[:2000]}")
        self.response, self.status = response, response.status


class Api:
    """The server of a kubeconfig's current context.

    A path that starts with "/" is used as it is. Any other is KIND-OR-PLURAL[/NAME[/SUBRESOURCE]], as in
    "pods/web/status", found by discovery and placed in this client's namespace. Keyword arguments that a
    method does not name become query parameters, as in dryRun="All".
    """

    def __init__(self, kubeconfig):
        config = yaml.safe_load(Path(kubeconfig).read_text())

        def entry(kind, name):
            return next(item[kind] for item in config[kind + "s"] if item["name"] == name)

        context = entry("context", config["current-context"])
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        self.server = cluster["server"]
        self.ca = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.tls = self._tls(*(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
        self.headers, self.namespace, self.timeout = {}, "default", 40
        self.leftovers = []  # paths of the cluster-wide objects made by create(); the fixture deletes them
        self._resources = {}

    def _tls(self, *pems):
        tls = ssl.create_default_context(cadata=self.ca)
        if pems:
            with tempfile.NamedTemporaryFile() as file:
                file.write(b"\n".join(pems))
                file.flush()
                tls.load_cert_chain(file.name)
        return tls

    def but(self, **changes):
        """A client like this one, with other attributes: api.but(namespace="other")."""
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def anonymous(self):
        return self.but(tls=self._tls(), headers={})

    def with_token(self, token):
        return self.but(tls=self._tls(), headers={"Authorization": f"Bearer {token}"})

    def with_certificate(self, certificate_pem, key_pem):
        return self.but(tls=self._tls(certificate_pem, key_pem), headers={})

    def impersonating(self, user, *groups):
        return self.but(headers={"Impersonate-User": user, "Impersonate-Group": list(groups)})

    def _discover(self, group_version):
        prefix = "/api/v1" if group_version == "v1" else f"/apis/{group_version}"
        for resource in self.get(prefix)["resources"]:
            if "/" not in resource["name"]:
                for name in resource["name"], resource["kind"]:
                    self._resources[group_version, name] = (prefix, resource)
                    self._resources.setdefault((None, name), (prefix, resource))

    def _resource(self, name, group_version=None):
        if (group_version, name) not in self._resources:
            self._discover(group_version or "v1")
        if (group_version, name) not in self._resources and not group_version:
            for group in self.get("/apis")["groups"]:
                with contextlib.suppress(ApiError):  # an aggregated group may be down
                    self._discover(group["preferredVersion"]["groupVersion"])
        return self._resources[group_version, name]

    def _collection(self, name, group_version=None, namespace=None):
        prefix, resource = self._resource(name, group_version)
        scope = f"/namespaces/{namespace or self.namespace}" if resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}"

    def collection_of(self, thing):
        return self._collection(thing["kind"], thing["apiVersion"], thing["metadata"].get("namespace"))

    def path(self, target):
        """The URL path of an object or of a short path."""
        if isinstance(target, dict):
            return f"{self.collection_of(target)}/{target['metadata']['name']}"
        if target.startswith("/"):
            return target
        name, slash, rest = target.partition("/")
        return self._collection(name) + slash + rest

    def open(self, method, target, body=None, content_type="application/json", headers=None, **query):
        """Sends a request, and returns the http.client response with its body unread."""
        url = self.path(target) + ("?" + urllib.parse.urlencode(query, doseq=True) if query else "")
        fields = {"User-Agent": "tests", **self.headers}
        if body is not None:
            body = body.encode() if isinstance(body, str) else body
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            fields |= {"Content-Type": content_type, "Content-Length": len(body)}
        connection = http.client.HTTPSConnection(
            self.server.removeprefix("https://"), context=self.tls, timeout=self.timeout
        )
        connection.connect()
        connection.putrequest(method, url)
        for name, values in (fields | (headers or {})).items():
            for value in values if isinstance(values, list) else [values]:
                connection.putheader(name, value)
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):  # a refusal may come before the whole body
            connection.endheaders(body)
        response = connection.getresponse()
        connection.sock and connection.sock.close()  # the response holds it open until that is closed too
        return response

    def request(self, *args, **options):
        """Like open, but returns the whole Response, whatever its status."""
        with self.open(*args, **options) as response:
            return Response(response.status, response.headers, response.read())

    def try_create(self, thing, **query):
        collection = self.collection_of(thing)
        response = self.request("POST", collection, thing, **query)
        if response.status == 201 and "/namespaces/" not in collection and response.json["metadata"].get("uid"):
            self.leftovers.append(f"{collection}/{response.json['metadata']['name']}")
        return response

    def create(self, thing, **query):
        return self.try_create(thing, **query).checked()

    def get(self, target, **query):
        return self.request("GET", target, **query).checked()

    def list(self, target, **query):
        return self.get(target, **query)["items"]

    def exists(self, target):
        response = self.request("GET", target)
        return response.status != 404 and bool(response.checked())

    def update(self, thing, subresource=None, **query):
        path = self.path(thing) + (f"/{subresource}" if subresource else "")
        return self.request("PUT", path, thing, **query).checked()

    def patch(self, target, patch, content_type=MERGE, **query):
        return self.request("PATCH", target, patch, content_type, **query).checked()

    def apply(self, thing, manager="tests", **query):
        return self.patch(thing, thing, APPLY, fieldManager=manager, **query)

    def delete(self, target, **query):
        return self.request("DELETE", target, **query).checked()

    @contextlib.contextmanager
    def watch(self, target, **query):
        """with api.watch("pods") as events: next(events)["type"]. From now on, unless told otherwise."""
        if "resourceVersion" not in query and "sendInitialEvents" not in query:
            query["resourceVersion"] = self.get(target, limit=1)["metadata"]["resourceVersion"]
        with self.open("GET", target, watch="true", **query) as response:
            if response.status != 200:
                raise ApiError(Response(response.status, response.headers, response.read()))
            yield map(json.loads, response)
