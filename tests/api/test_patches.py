"""JSON patch, merge patch and strategic merge patch."""

import json

import pytest

from harness import JSON_PATCH, MERGE, STRATEGIC, obj


def variables(names):
    return [{"name": name} for name in names]


def template(env="abc", **spec):
    containers = [{"name": "main", "image": "busybox:local", "env": variables(env)}]
    return obj("v1", "PodTemplate", "t", template={"spec": {"containers": containers, **spec}})


def spec_patch(**spec):
    return {"template": {"spec": spec}}


def env_of(thing):
    return "".join(variable["name"] for variable in thing["template"]["spec"]["containers"][0].get("env", []))


def test_a_json_patch_applies_whole_or_not_at_all(api):
    created = api.create(obj("v1", "ConfigMap", "c", data={"a": "1"}))
    move = {"op": "move", "from": "/data/a", "path": "/data/b"}
    refused = api.request("PATCH", created, [move, {"op": "test", "path": "/data/b", "value": "2"}], JSON_PATCH)
    assert (refused.status, refused.json["reason"]) == (422, "Invalid")
    assert api.get(created) == created
    assert api.patch(created, [move], JSON_PATCH)["data"] == {"b": "1"}


def test_a_merge_patch_replaces_lists_and_removes_nulls(api):
    created = api.create(template(hostname="h"))
    containers = [{"name": "main", "image": "busybox:local", "env": variables("z")}]
    patched = api.patch(created, spec_patch(containers=containers, hostname=None), MERGE)
    assert env_of(patched) == "z"
    assert "hostname" not in patched["template"]["spec"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"env": variables("x")}, "xabc"),
        ({"env": variables("cxa")}, "bcxa"),
        ({"env": [{"name": "b", "$patch": "delete"}]}, "ac"),
        ({"env": [{"name": "x"}, {"$patch": "replace"}]}, "x"),
        ({"env": None}, ""),
        ({"$setElementOrder/env": variables("ca")}, "bca"),
        ({"$setElementOrder/env": variables("abx"), "env": variables("x")}, "abxc"),
        ({"$setElementOrder/env": variables("bx"), "env": [{"name": "x"}, {"name": "a", "$patch": "delete"}]}, "bcx"),
    ],
)
def test_a_strategic_patch_merges_and_orders_a_list_by_key(api, change, expected):
    created = api.create(template())
    assert env_of(api.patch(created, spec_patch(containers=[{"name": "main", **change}]), STRATEGIC)) == expected


def test_a_strategic_patch_retains_keys_replaces_objects_and_deletes_scalars(api):
    thing = template(volumes=[{"name": "v", "emptyDir": {}}], nodeSelector={"a": "1"})
    thing["metadata"]["finalizers"] = ["example.com/a", "example.com/b"]
    volume = {"name": "v", "hostPath": {"path": "/p", "type": ""}}
    patch = spec_patch(
        volumes=[{**volume, "$retainKeys": ["name", "hostPath"]}], nodeSelector={"$patch": "replace", "b": "2"}
    )
    patch["metadata"] = {"$deleteFromPrimitiveList/finalizers": ["example.com/a"]}
    patched = api.patch(api.create(thing), patch, STRATEGIC)
    api.patch(patched, {"metadata": {"finalizers": None}})
    assert patched["metadata"]["finalizers"] == ["example.com/b"]
    assert patched["template"]["spec"]["volumes"] == [volume]
    assert patched["template"]["spec"]["nodeSelector"] == {"b": "2"}


@pytest.mark.parametrize(
    ("spec", "status", "message"),
    [
        ({"containers": [{"image": "x"}]}, 500, "map: map[image:x] does not contain declared merge key: name"),
        ({"$patch": "shuffle"}, 500, "unknown patch type: shuffle in map: map[$patch:shuffle]"),
        ({"$retainKeys": [], "hostname": "h"}, 400, "invalid patch format of retainKeys"),
    ],
)
def test_a_malformed_strategic_patch_is_refused(api, spec, status, message):
    reply = api.request("PATCH", api.create(template()), spec_patch(**spec), STRATEGIC)
    assert (reply.status, reply.message) == (status, message)


def test_kubectl_apply_removes_its_own_items_and_keeps_those_of_others(api, kubectl, tmp_path):
    manifest = tmp_path / "template.json"
    manifest.write_text(json.dumps(template("ab")))
    kubectl("apply", "-f", manifest)
    api.patch("podtemplates/t", spec_patch(containers=[{"name": "main", "env": variables("x")}]), STRATEGIC)
    manifest.write_text(json.dumps(template("bc")))
    assert kubectl.run("apply", "-f", manifest).stderr == ""
    assert env_of(api.get("podtemplates/t")) == "xbc"
