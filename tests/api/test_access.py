"""Every route refuses who may not use it, and no user can take the whole server."""

import base64
import contextlib
import http.client
import json
import re
import socket

import pytest

from harness import obj, unique, wait_until

METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "update": "PUT", "patch": "PATCH"}
PUBLIC = {"/healthz", "/livez", "/readyz", "/version"}


def resource_routes(api):
    prefixes = [path for path in api.get("/")["paths"] if re.fullmatch(r"/api/v1|/apis/[^/]+/[^/]+", path)]
    for prefix in prefixes:
        listing = api.request("GET", prefix)  # another test's definition may have gone since
        for resource in listing.json.get("resources", []):
            plural, slash, subresource = resource["name"].partition("/")
            collection = f"{prefix}{'/namespaces/default' * resource['namespaced']}/{plural}"
            for verb in resource["verbs"]:
                named = subresource or verb in ("get", "update", "patch", "delete")
                path = f"{collection}/some{slash}{subresource}" if named else collection
                yield METHODS.get(verb, "DELETE"), path + "?watch=1" * (verb == "watch")


def statuses(client, routes):
    """Over one connection, since there are hundreds."""
    connection = http.client.HTTPSConnection(client.server.removeprefix("https://"), context=client.tls, timeout=30)
    with contextlib.closing(connection):
        for method, path in routes:
            connection.request(method, path, headers={k: v for k, v in client.headers.items() if v})
            response = connection.getresponse()
            response.read()
            yield path, response.status


def test_every_resource_refuses_the_anonymous_and_the_unauthorised(api):
    routes = list(resource_routes(api))
    assert ("POST", "/api/v1/namespaces/default/pods/some/exec") in routes
    assert {status for _, status in statuses(api.anonymous(), routes)} == {403}
    assert {status for _, status in statuses(api.with_token("forged"), routes)} == {401}
    open_to_users = {path for path, status in statuses(api.impersonating("nobody"), routes) if status != 403}
    assert all("/selfsubject" in path for path in open_to_users)


def test_only_health_and_version_are_public(api):
    routes = [("GET", path) for path in api.get("/")["paths"]]
    assert {path for path, status in statuses(api.anonymous(), routes) if status != 403} == PUBLIC


@pytest.mark.coracle_only
def test_a_flood_behind_a_hung_webhook_gets_429_and_delays_nobody_else(api, namespace):
    with contextlib.ExitStack() as stack:
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        webhook = {
            "name": "hung.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{silent.getsockname()[1]}/",
                "caBundle": base64.b64encode(api.ca.encode()).decode(),
            },
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        api.create(
            obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", unique("hung"), webhooks=[webhook])
        )
        flooder = api.impersonating("flooder", "system:masters")
        for i in range(512):
            connection = http.client.HTTPSConnection(api.server.removeprefix("https://"), context=api.tls)
            stack.callback(connection.close)
            headers = {"Impersonate-User": "flooder", "Impersonate-Group": "system:masters"}
            connection.request("POST", api.path("secrets"), json.dumps(obj("v1", "Secret", f"s{i}")), headers)
        wait_until(lambda: flooder.request("GET", "configmaps").status == 429)
        assert flooder.request("GET", "configmaps").headers["Retry-After"] == "1"
        api.create(obj("v1", "ConfigMap", "unhindered"))
    wait_until(lambda: flooder.request("GET", "configmaps").status == 200)


@pytest.mark.coracle_only
def test_metrics_count_requests_and_objects(api):
    api.create(obj("v1", "Secret", "counted"))
    lines = api.request("GET", "/metrics").body.decode().splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert float(samples['apiserver_request_total{code="201",group="",resource="secrets",verb="CREATE"}']) >= 1
    assert float(samples['apiserver_storage_objects{resource="secrets"}']) >= 1
