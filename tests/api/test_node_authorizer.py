"""A node is confined to its own pods and what they use."""

import pytest

from harness import MERGE, obj, pod, unique

pytestmark = pytest.mark.coracle_only  # the upstream cluster of the tests runs without NodeRestriction


@pytest.fixture
def node(api):
    """An Api for a node that has the pod `mine`, which uses the Secret `mine`. Another has `theirs`."""
    name = unique("node")
    client = api.impersonating(f"system:node:{name}", "system:nodes")
    client.name = name
    api.create(obj("v1", "Node", name))
    api.create(obj("v1", "Node", f"{name}-other"))
    for owner, where in [("mine", name), ("theirs", f"{name}-other")]:
        api.create(obj("v1", "Secret", owner))
        api.create(pod(owner, container={"envFrom": [{"secretRef": {"name": owner}}]}, nodeName=where))
    return client


def test_a_node_reads_only_what_its_pods_use(node):
    def status(target, **query):
        return node.request("GET", target, **query).status

    assert [status(f"{kind}/{name}") for kind in ("secrets", "pods") for name in ("mine", "theirs")] == [200, 403] * 2
    assert (status("secrets"), status("secrets", fieldSelector="metadata.name=mine")) == (403, 200)
    assert (status("pods"), status("pods", fieldSelector=f"spec.nodeName={node.name}")) == (403, 200)
    assert (status(f"nodes/{node.name}"), status(f"nodes/{node.name}-other")) == (200, 403)


def test_a_node_writes_only_what_is_its_own(api, node):
    def patch(target, body):
        return node.request("PATCH", target, body, MERGE).status

    def token(name):
        bound = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": api.get(f"pods/{name}")["metadata"]["uid"]}
        body = obj("authentication.k8s.io/v1", "TokenRequest", "default", spec={"boundObjectRef": bound})
        return node.request("POST", "serviceaccounts/default/token", body).status

    assert [patch(f"pods/{name}/status", {"status": {"message": "x"}}) for name in ("mine", "theirs")] == [200, 403]
    assert (token("mine"), token("theirs")) == (201, 403)
    assert node.request("DELETE", "pods/theirs").status == 403
    assert node.try_create(pod("new", nodeName=node.name)).status == 403
    assert node.try_create(obj("v1", "Node", unique("node"))).status == 403
    for label, expected in [("zone", 200), ("node-restriction.kubernetes.io/zone", 403)]:
        assert patch(f"nodes/{node.name}", {"metadata": {"labels": {label: "a"}}}) == expected
    assert patch(f"nodes/{node.name}", {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}) == 403
