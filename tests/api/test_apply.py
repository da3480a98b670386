"""Server-side apply, and the record of who manages which field."""

import json

import pytest

from harness import APPLY, obj
from harness.custom import define_widgets

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def config(**data):
    return obj("v1", "ConfigMap", "config", data=data)


def deployment(*containers, **spec):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": list(containers), "schedulerName": "none"}}
    return obj("apps/v1", "Deployment", "web", spec={"selector": {"matchLabels": labels}, "template": template, **spec})


def container(name, **fields):
    return {"name": name, "image": "busybox:local", **fields}


def owners(thing):
    entries = thing["metadata"].get("managedFields", [])
    return {entry["manager"]: entry["fieldsV1"] for entry in entries if entry["manager"] != "kube-controller-manager"}


def try_apply(api, thing, manager):
    return api.request("PATCH", thing, thing, APPLY, fieldManager=manager)


def test_a_create_owns_what_it_set_and_an_update_takes_what_it_changed(api):
    created = api.create(config(a="1", b="2"), fieldManager="maker")
    assert owners(created) == {"maker": {"f:data": {".": {}, "f:a": {}, "f:b": {}}}}
    patched = api.patch(created, {"data": {"a": "changed", "b": None}}, fieldManager="editor")
    assert owners(patched) == {"maker": {"f:data": {}}, "editor": {"f:data": {"f:a": {}}}}


def test_an_apply_creates_and_a_repeat_changes_nothing(api):
    first = try_apply(api, config(a="1"), "one")
    assert first.status == 201
    assert owners(first.json) == {"one": {"f:data": {"f:a": {}}}}
    assert api.apply(config(a="1"), "one") == first.json


def test_changing_another_s_field_conflicts_until_forced(api):
    api.apply(config(a="1", b="1"), "one")
    api.patch("configmaps/config", {"data": {"c": "1"}}, fieldManager="editor")
    single = try_apply(api, config(a="2"), "two")
    assert (single.status, single.message) == (409, 'Apply failed with 1 conflict: conflict with "one": .data.a')
    assert single.json["details"]["causes"] == [
        {"reason": "FieldManagerConflict", "message": 'conflict with "one"', "field": ".data.a"}
    ]
    assert try_apply(api, config(a="2", b="2", c="2"), "two").message == (
        'Apply failed with 3 conflicts: conflicts with "editor" using v1:\n- .data.c\n'
        'conflicts with "one":\n- .data.a\n- .data.b'
    )
    forced = api.apply(config(a="2", c="2"), "two", force="true")
    assert owners(forced) == {"one": {"f:data": {"f:b": {}}}, "two": {"f:data": {"f:a": {}, "f:c": {}}}}


def test_a_shared_field_stays_until_its_last_owner_lets_go(api):
    api.apply(config(shared="1", own="1"), "one")
    api.apply(config(shared="1"), "two")
    assert api.apply(config(other="1"), "one")["data"] == {"shared": "1", "other": "1"}
    assert api.apply(obj("v1", "ConfigMap", "config"), "two")["data"] == {"other": "1"}


def test_list_items_merge_by_key_and_keep_the_applied_order(api):
    def names(*wanted, manager):
        applied = api.apply(deployment(*map(container, wanted)), manager)
        return "".join(item["name"] for item in applied["spec"]["template"]["spec"]["containers"])

    assert names("a", "b", manager="one") == "ab"
    assert names("a", "x", manager="two") == "abx"
    assert names("b", "c", "a", manager="one") == "bxca"
    assert names("c", manager="one") == "xca"


def test_a_missing_key_takes_its_default(api):
    api.apply(deployment(container("a", ports=[{"containerPort": 80, "name": "one"}])), "one")
    rival = deployment(container("a", ports=[{"containerPort": 80, "protocol": "TCP", "name": "two"}]))
    assert try_apply(api, rival, "two").message.endswith(
        '.spec.template.spec.containers[name="a"].ports[containerPort=80,protocol="TCP"].name'
    )


def test_a_field_that_is_given_up_goes_back_to_its_default(api):
    api.apply(deployment(container("a"), revisionHistoryLimit=3))
    assert api.apply(deployment(container("a")))["spec"]["revisionHistoryLimit"] == 10


def test_scaling_takes_the_replicas_from_an_applier(api):
    api.apply(deployment(container("a"), replicas=1), "one")
    api.patch("deployments/web/scale", {"spec": {"replicas": 2}}, fieldManager="scaler")
    assert try_apply(api, deployment(container("a"), replicas=1), "one").message.endswith(
        'conflict with "scaler" with subresource "scale" using apps/v1: .spec.replicas'
    )


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"dta": {}}, 500, ".dta: field not declared in schema"),
        ({"data": {"a": 1}}, 500, ".data.a: expected string, got &value.valueUnstructured{Value:1}"),
        ({"metadata": {"name": "config", "finalizers": ["a/b", "a/b"]}}, 500, 'duplicate entries for key [="a/b"]'),
        ({"metadata": {"name": "config", "managedFields": []}}, 400, "metadata.managedFields must be nil"),
        ({"binaryData": {"a": "!"}}, 500, "illegal base64 data at input byte 0"),
        ({"kind": "Secret"}, 400, "invalid object type: /v1, Kind=Secret"),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused(api, fields, status, message):
    reply = api.request("PATCH", "configmaps/config", config() | fields, APPLY, fieldManager="one")
    assert reply.status == status
    assert reply.message.endswith(message)
    assert not api.exists("configmaps/config")


@pytest.mark.parametrize("nothing", [[], [{}]])
def test_cleared_managers_return_with_the_next_apply(api, nothing):
    created = api.create(config(a="1"))
    assert owners(api.patch(created, {"metadata": {"managedFields": nothing}})) == {}
    assert owners(api.patch(created, {"data": {"b": "1"}})) == {}
    assert owners(api.apply(config(c="1"), "one")) == {
        "before-first-apply": {"f:data": {".": {}, "f:a": {}, "f:b": {}}},
        "one": {"f:data": {"f:c": {}}},
    }


def test_a_strict_apply_refuses_a_repeated_key(api):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  name: config\n"
    reply = api.request("PATCH", "configmaps/config", text, APPLY, fieldManager="one", fieldValidation="Strict")
    assert reply.status == 400
    assert reply.message.endswith('line 5: key "name" already set in map')


def test_a_client_may_rewrite_the_managers_but_not_break_them(api):
    created = api.create(config(a="1"), fieldManager="old")
    entry = created["metadata"]["managedFields"][0] | {"manager": "new"}
    assert list(owners(api.patch(created, {"metadata": {"managedFields": [entry]}}))) == ["new"]
    broken = entry | {"manager": "broken", "fieldsV1": {"k:{": {}}}
    assert list(owners(api.patch(created, {"metadata": {"managedFields": [broken]}}))) == ["new"]


def test_kubectl_moves_from_client_side_to_server_side_apply(api, kubectl, tmp_path):
    manifest = tmp_path / "config.json"
    manifest.write_text(json.dumps(config(a="1", b="1")))
    kubectl("apply", "-f", manifest)
    manifest.write_text(json.dumps(config(a="2")))
    kubectl("apply", "--server-side", "-f", manifest)
    live = api.get("configmaps/config")
    assert live["data"] == {"a": "2"}
    assert json.loads(live["metadata"]["annotations"][LAST_APPLIED])["data"] == {"a": "2"}


def test_custom_resources_follow_their_list_types_subresources_and_versions(api):
    item = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "size": {"type": "string"}}}
    text = {"type": "string"}
    properties = {
        "parts": {
            "type": "array",
            "items": item,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["id"],
        },
        "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        "whole": {"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
    }
    group = define_widgets(api, {"type": "object", "properties": properties}, ("v1", "v2"), subresources={"status": {}})

    def widget(version, **fields):
        return obj(f"{group}/{version}", "Widget", "w", **fields)

    first = widget("v1", spec={"parts": [{"id": 1}], "tags": ["a"], "whole": {"a": "1"}}, status={"ignored": True})
    assert owners(api.apply(first, "one"))["one"] == {
        "f:spec": {"f:parts": {'k:{"id":1}': {".": {}, "f:id": {}}}, "f:tags": {'v:"a"': {}}, "f:whole": {}}
    }
    merged = api.apply(widget("v2", spec={"parts": [{"id": 1, "size": "big"}, {"id": 2}], "tags": ["b"]}), "two")
    assert merged["spec"] == {"parts": [{"id": 1, "size": "big"}, {"id": 2}], "tags": ["a", "b"], "whole": {"a": "1"}}
    assert try_apply(api, widget("v2", spec={"whole": {"b": "1"}}), "two").message.endswith('"one": .spec.whole')

    report = widget("v1", spec={"tags": ["ignored"]}, status={"ready": True})
    reported = api.patch(api.path(report) + "/status", report, APPLY, fieldManager="reporter")
    assert (reported["spec"], owners(reported)["reporter"]) == (merged["spec"], {"f:status": {"f:ready": {}}})


def test_a_null_is_dropped_from_a_created_custom_resource_but_refused_in_an_applied_one(api):
    group = define_widgets(api, {"type": "object", "properties": {"size": {"type": "string"}}})
    widget = obj(f"{group}/v1", "Widget", "w", spec={"size": None})
    assert "spec.size in body must be of type string" in try_apply(api, widget, "one").message
    assert api.create(widget)["spec"] == {}


def test_a_conflict_is_seen_across_versions_of_different_shape(api):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    api.apply(obj("autoscaling/v1", "HorizontalPodAutoscaler", "h", spec=spec | {"targetCPUUtilizationPercentage": 50}))
    metric = {
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 9}},
    }
    reply = try_apply(
        api, obj("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=spec | {"metrics": [metric]}), "two"
    )
    assert reply.message.endswith('conflict with "tests": .spec.targetCPUUtilizationPercentage')
