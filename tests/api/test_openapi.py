"""OpenAPI, as kubectl reads it."""

import json
import re

import pytest

from harness import wait_until
from harness.custom import define_widgets


def references(document):
    return set(re.findall(r'"\$ref": "#/[\w/]+/([^"/]+)"', json.dumps(document)))


def test_each_v3_document_defines_all_that_it_refers_to(api):
    index = api.get("/openapi/v3")["paths"]
    for name in "api/v1", "apis/apps/v1", "apis/apiextensions.k8s.io/v1", "apis/authorization.k8s.io/v1":
        document = api.get(index[name]["serverRelativeURL"])
        assert references(document)
        assert references(document) <= set(document["components"]["schemas"])


def test_v2_tells_how_lists_are_patched_and_is_not_sent_twice(api):
    reply = api.request("GET", "/openapi/v2")
    containers = reply.json["definitions"]["io.k8s.api.core.v1.PodSpec"]["properties"]["containers"]
    assert containers["x-kubernetes-patch-merge-key"] == "name"
    assert containers["items"]["$ref"] == "#/definitions/io.k8s.api.core.v1.Container"

    def unchanged():  # a definition of another test may still be going away
        tag = api.request("GET", "/openapi/v2").headers["ETag"]
        return api.request("GET", "/openapi/v2", headers={"If-None-Match": tag}).status == 304

    wait_until(unchanged)


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
def test_kubectl_explains_a_built_in_kind(kubectl, output):
    text = kubectl("explain", "deployment.spec.template.spec.containers.ports", "--output", output)
    assert re.search(r"containerPort\s+<integer> -required-", text)


def test_a_custom_resource_is_published_while_it_is_defined(api, kubectl):
    size = {"type": "integer", "minimum": 1, "default": 2, "description": "How big it is."}
    note = {"type": "string", "nullable": True}
    group = define_widgets(api, {"type": "object", "required": ["note"], "properties": {"size": size, "note": note}})
    name = ".".join([*reversed(group.split(".")), "v1", "Widget"])

    v3 = wait_until(lambda: api.get(f"/openapi/v3/apis/{group}/v1")["components"]["schemas"][name])
    assert v3["properties"]["spec"]["properties"] == {"size": size, "note": note}
    v2 = wait_until(lambda: api.get("/openapi/v2")["definitions"][name])
    without_default = {key: value for key, value in size.items() if key != "default"}
    assert v2["properties"]["spec"] == {"type": "object", "properties": {"size": without_default, "note": {}}}
    for output in "plaintext", "plaintext-openapiv2":
        assert "How big it is." in kubectl("explain", "widgets.spec", f"--api-version={group}/v1", "--output", output)

    api.delete(f"customresourcedefinitions/widgets.{group}")
    wait_until(lambda: name not in api.get("/openapi/v2")["definitions"])
