"""Create, update, patch and delete, and what is refused."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import JSON_PATCH, MERGE, obj, pod


def config_map(name="a", **fields):
    return obj("v1", "ConfigMap", name, **fields)


def deployment(replicas=2):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("web")["spec"] | {"schedulerName": "nobody"}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return obj("apps/v1", "Deployment", "web", spec=spec)


def test_a_name_is_taken_once(api):
    api.create(config_map())
    again = api.try_create(config_map())
    assert (again.status, again.json["reason"]) == (409, "AlreadyExists")
    assert again.message == 'configmaps "a" already exists'
    assert again.json["details"] == {"name": "a", "kind": "configmaps"}


def test_a_generated_name_fits_a_label(api):
    made = api.request("POST", "configmaps", {"metadata": {"generateName": "x" * 100}}).checked()
    assert len(made["metadata"]["name"]) == 63
    assert made["metadata"]["name"].startswith("x" * 58)


def test_the_server_sets_uid_and_times_whatever_the_client_says(api):
    old = "2001-01-01T00:00:00Z"
    sent = {"metadata": {"name": "a", "uid": "mine", "creationTimestamp": old, "deletionTimestamp": old}}
    meta = api.request("POST", "configmaps", sent).checked()["metadata"]
    assert meta["uid"] != "mine" and meta["creationTimestamp"] != old and "deletionTimestamp" not in meta


def test_an_update_from_an_old_version_conflicts(api):
    first = api.create(config_map())
    api.update(first | {"data": {"k": "1"}})
    stale = api.request("PUT", first, first | {"data": {"k": "2"}})
    assert stale.status == 409
    assert "the object has been modified" in stale.message
    assert api.get(first)["data"] == {"k": "1"}


def test_a_write_that_changes_nothing_takes_no_revision(api):
    made = api.create(config_map(data={"k": "v"}))
    assert api.update(made) == made
    assert api.patch(made, {"data": {"k": "v"}}, fieldManager="another") == made


def test_concurrent_patches_all_land(api):
    made = api.create(config_map())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: api.patch(made, {"data": {f"k{i}": ""}}), range(24)))
    assert len(api.get(made)["data"]) == 24


def test_a_dry_run_changes_nothing(api):
    assert api.create(config_map("dry"), dryRun="All")["metadata"]["uid"]
    assert not api.exists("configmaps/dry")
    made = api.create(config_map())
    assert api.patch(made, {"data": {"k": "v"}}, dryRun="All")["data"] == {"k": "v"}
    api.delete(made, dryRun="All")
    api.request("DELETE", made, {"dryRun": ["All"]}).checked()
    assert api.get(made) == made


def test_an_object_outlives_its_deletion_until_its_finalizers_go(api):
    made = api.create(config_map())
    api.patch(made, {"metadata": {"finalizers": ["example.com/keep"]}})
    marked = api.delete(made)["metadata"]
    assert marked["deletionTimestamp"] and marked["deletionGracePeriodSeconds"] == 0
    assert api.try_create(config_map()).message == 'object is being deleted: configmaps "a" already exists'
    more = {"metadata": {"finalizers": ["example.com/keep", "example.com/more"]}}
    assert api.request("PATCH", made, more, MERGE).status == 422
    api.patch(made, {"metadata": {"finalizers": None}})
    assert not api.exists(made)


def test_a_delete_holds_to_its_preconditions(api):
    made = api.create(config_map())
    refused = api.request("DELETE", made, {"preconditions": {"uid": "other"}})
    assert refused.status == 409
    assert refused.message.startswith('Operation cannot be fulfilled on ConfigMap "a": the UID in the precondition')
    done = api.request("DELETE", made, {"preconditions": {"uid": made["metadata"]["uid"]}}).checked()
    assert done["status"] == "Success" and done["details"]["uid"] == made["metadata"]["uid"]


def test_a_collection_is_deleted_by_selector(api):
    for name in "abc":
        api.patch(api.create(config_map(name)), {"metadata": {"labels": {"name": name}}})
    assert len(api.delete("configmaps", labelSelector="name in (a, c)")["items"]) == 2
    assert [item["metadata"]["name"] for item in api.list("configmaps", labelSelector="name")] == ["b"]


def test_spec_and_status_are_written_apart(api):
    made = api.create(pod("p", schedulerName="nobody"))
    both = {"spec": {"activeDeadlineSeconds": 500}, "status": {"message": "hello"}}
    assert "message" not in api.patch(made, both)["status"]
    both["spec"]["activeDeadlineSeconds"] = 400
    after = api.patch("pods/p/status", both)
    assert (after["spec"]["activeDeadlineSeconds"], after["status"]["message"]) == (500, "hello")


def test_scale_writes_only_the_replicas(api):
    api.create(deployment())
    scale = api.patch("deployments/web/scale", {"spec": {"replicas": 5}}, fieldManager="scaler")
    assert (scale["kind"], scale["spec"], scale["status"]["selector"]) == ("Scale", {"replicas": 5}, "app=web")
    after = api.get("deployments/web")
    assert (after["spec"]["replicas"], after["metadata"]["generation"]) == (5, 2)
    (entry,) = (entry for entry in after["metadata"]["managedFields"] if entry["manager"] == "scaler")
    assert (entry["subresource"], entry["fieldsV1"]) == ("scale", {"f:spec": {"f:replicas": {}}})
    assert api.request("PATCH", "deployments/web/scale", {"spec": {"replicas": -1}}, MERGE).status == 422


def test_a_pod_is_bound_once_and_then_deleted_gracefully(api):
    api.create(pod("p", schedulerName="nobody", terminationGracePeriodSeconds=300))
    binding = obj("v1", "Binding", "p", target={"name": "elsewhere"})
    assert api.request("POST", "pods/p/binding", binding).status == 201
    assert 'already assigned to node "elsewhere"' in api.request("POST", "pods/p/binding", binding).message
    assert api.delete("pods/p")["metadata"]["deletionGracePeriodSeconds"] == 300
    assert api.delete("pods/p", gracePeriodSeconds=600)["metadata"]["deletionGracePeriodSeconds"] == 300
    assert api.delete("pods/p", gracePeriodSeconds=100)["metadata"]["deletionGracePeriodSeconds"] == 100
    api.delete("pods/p", gracePeriodSeconds=0)
    assert not api.exists("pods/p")


@pytest.mark.parametrize(
    ("method", "target", "body", "query", "status"),
    [
        ("POST", "configmaps", "{", {}, 400),
        ("POST", "configmaps", "[]", {}, 400),
        ("POST", "configmaps", "", {}, 400),
        ("POST", "configmaps", "[" * 100_000, {}, 400),
        ("POST", "configmaps", {"metadata": {"name": "b"}, "data": {"k": "x" * (3 << 20)}}, {}, 413),
        ("POST", "configmaps", {"metadata": {"name": "b"}, "data": {"k": 1}}, {}, 400),
        ("POST", "configmaps", {"metadata": {"name": "b", "namespace": "other"}}, {}, 400),
        ("POST", "configmaps", {"kind": "Secret", "apiVersion": "v1", "metadata": {"name": "b"}}, {}, 400),
        ("POST", "configmaps", {"metadata": {"name": "b"}}, {"dryRun": "yes"}, 422),
        ("POST", "configmaps", {"metadata": {"name": "b"}, "dta": {}}, {"fieldValidation": "Strict"}, 400),
        ("POST", "configmaps/a", {"metadata": {"name": "a"}}, {}, 405),
        ("POST", "/api/v1/configmaps", {"metadata": {"name": "b"}}, {}, 405),
        ("PUT", "configmaps/a", {"metadata": {"name": "b"}}, {}, 400),
        ("PUT", "configmaps/b", {"metadata": {"name": "b"}}, {}, 404),
        ("PUT", "configmaps/a", {"metadata": {"name": "a", "uid": "other"}}, {}, 409),
        ("PATCH", "configmaps/a", {}, {}, 415),
        ("GET", "configmaps/a/status", None, {}, 404),
        ("GET", "/apis/apps/v9/deployments", None, {}, 404),
        ("GET", "configmaps", None, {"labelSelector": "a in b"}, 400),
        ("GET", "configmaps", None, {"fieldSelector": "data.k=v"}, 400),
        ("GET", "configmaps", None, {"continue": "nonsense", "limit": 1}, 400),
        ("GET", "configmaps", None, {"resourceVersionMatch": "Exact"}, 422),
        ("DELETE", "configmaps/a", {"propagationPolicy": "Sideways"}, {}, 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_and_changes_nothing(api, method, target, body, query, status):
    made = api.create(config_map())
    assert api.request(method, target, body, **query).status == status
    assert api.get(made) == made
    assert not api.exists("configmaps/b")


@pytest.mark.coracle_only
def test_patches_cannot_grow_an_object_past_the_limits(api):
    made = api.create(obj("apps/v1", "ControllerRevision", "r", revision=1, data={}))
    nested = json.loads("[" * 200 + "]" * 200)
    deeper = [{"op": "add", "path": "/data/a" + "/0" * depth, "value": nested} for depth in (0, 199)]
    assert 400 <= api.request("PATCH", made, deeper, JSON_PATCH).status < 500
    assert api.get(made) == made

    role = api.create(obj("rbac.authorization.k8s.io/v1", "Role", "r", rules=[]))
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": ["x" * (2 << 20)]}
    api.patch(role, {"rules": [rule]})
    assert api.request("PATCH", role, [{"op": "add", "path": "/rules/-", "value": rule}], JSON_PATCH).status == 413
