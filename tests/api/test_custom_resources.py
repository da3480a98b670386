"""Custom resources: their definitions, schemas, rules, versions and end."""

import pytest

from harness import MERGE, condition, obj, unique, wait_until

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TABLE = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}


def struct(rules=(), **properties):
    return {"type": "object", "properties": properties, "x-kubernetes-validations": list(rules)}


def version(spec, name="v1", status=None, **more):
    schema = struct(spec=spec, status=status or struct(ready=INTEGER))
    return {"name": name, "served": True, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}, **more}


def definition(*versions, group=None, plural="widgets", **spec):
    group = group or unique("tests") + ".example.com"
    names = {"plural": plural, "singular": plural[:-1], "kind": "Widget"}
    spec |= {"group": group, "scope": "Namespaced", "names": names, "versions": list(versions)}
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


class Widgets:
    """An installed definition."""

    def __init__(self, api, *versions, **spec):
        self.api, self.definition = api, api.create(definition(*versions, **spec))
        self.group = self.definition["spec"]["group"]
        for served in versions:
            wait_until(lambda served=served: api.get(f"/apis/{self.group}/{served['name']}"))

    def new(self, name="w", at="v1", metadata=None, **spec):
        return obj(f"{self.group}/{at}", "Widget", name, metadata, spec=spec)

    def path(self, at="v1"):
        return self.api.collection_of(self.new(at=at))

    def redefine(self, *versions):
        self.api.patch(self.definition, {"spec": {"versions": list(versions)}})


def causes(response):
    assert response.status == 422, response.body
    return {cause["field"]: cause["message"] for cause in response.json["details"]["causes"]}


def test_unknown_fields_are_pruned_and_defaults_filled_in(api):
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = struct(size=INTEGER | {"default": 3}, free=free, note=STRING | {"nullable": True}, gone=STRING)
    status = struct(ready=INTEGER | {"default": 0}) | {"default": {}}
    widgets = Widgets(api, version(spec, status=status, subresources={"status": {}}))
    reply = api.try_create(widgets.new(typo=1, free={"any": [1]}, note=None, gone=None))
    assert reply.json["spec"] == {"size": 3, "free": {"any": [1]}, "note": None}
    assert reply.json["status"] == {"ready": 0}
    assert reply.warnings == ['unknown field "spec.typo"']


def test_every_fault_is_reported_in_upstreams_words(api):
    keyed = {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    spec = struct(
        size=INTEGER | {"maximum": 5},
        name=STRING | {"pattern": "^[a-z]+$"},
        id=STRING | {"format": "uuid"},
        ports=keyed | {"items": struct(name=STRING) | {"required": ["name"]}},
        inner=struct(spec=STRING) | {"x-kubernetes-embedded-resource": True},
    )
    widgets = Widgets(api, version(spec))
    bad = widgets.new(size=6, id="x", ports=[{"name": "a"}] * 2, inner={"apiVersion": "v1"})
    bad["spec"]["name"] = "a\n"
    assert causes(api.try_create(bad)) == {
        "spec.size": "Invalid value: 6: spec.size in body should be less than or equal to 5",
        "spec.name": "Invalid value: \"a\\n\": spec.name in body should match '^[a-z]+$'",
        "spec.id": 'Invalid value: "x": spec.id in body must be of type uuid: "x"',
        "spec.ports[1]": 'Duplicate value: {"name":"a"}',
        "spec.inner.kind": "Required value",
    }


def test_rules_see_the_old_value_and_choose_their_own_words(api):
    rules = [
        {"rule": "self.low <= self.high", "messageExpression": "'above %d'.format([self.high])", "fieldPath": ".low"},
        {"rule": "self.high >= oldSelf.high", "message": "may only grow", "reason": "FieldValueForbidden"},
        {"rule": "oldSelf.hasValue() || self.high < 10", "optionalOldSelf": True, "fieldPath": ".high"},
    ]
    widgets = Widgets(api, version(struct(rules, low=INTEGER, high=INTEGER)))
    assert causes(api.try_create(widgets.new(low=11, high=10))) == {
        "spec.low": 'Invalid value: "object": above 10',
        "spec.high": 'Invalid value: "object": failed rule: oldSelf.hasValue() || self.high < 10',
    }
    widget = api.patch(api.create(widgets.new(low=1, high=5)), {"spec": {"high": 20}})
    assert causes(api.request("PATCH", widget, {"spec": {"high": 4}}, MERGE)) == {"spec": "Forbidden: may only grow"}


def test_a_stricter_schema_spares_old_values_and_its_defaults_show_on_read(api):
    widgets = Widgets(api, version(struct(size=INTEGER, note=STRING)))
    widget = api.create(widgets.new(size=9))
    size = INTEGER | {"maximum": 5, "x-kubernetes-validations": [{"rule": "self % 2 == 0"}]}
    widgets.redefine(version(struct(size=size, note=STRING | {"default": "new"})))
    wait_until(lambda: api.get(widget)["spec"]["note"] == "new")
    reply = api.request("PATCH", widget, {"spec": {"note": "edited"}}, MERGE)
    assert (reply.status, reply.warnings) == (200, ['spec.size: Invalid value: "integer": failed rule: self % 2 == 0'])
    assert "spec.size" in causes(api.request("PATCH", widget, {"spec": {"size": 8}}, MERGE))


@pytest.mark.parametrize(
    ("spec", "field", "words"),
    [
        ({"properties": {}}, "type", "must not be empty for specified object fields"),
        (INTEGER | {"default": "x"}, "default", "must be of type integer"),
        (STRING | {"pattern": "(?=a)"}, "pattern", "invalid or unsupported Perl syntax"),
        (struct([{"rule": "self.b == 1"}], a=INTEGER), "x-kubernetes-validations[0].rule", "undefined field 'b'"),
        (
            struct([{"rule": "self.a.all(x, x in self.a)"}], a={"type": "array", "maxItems": 5000, "items": STRING}),
            "x-kubernetes-validations[0].rule",
            "estimated rule cost exceeds budget by factor of 2.5x",
        ),
    ],
)
def test_a_bad_schema_is_refused(api, spec, field, words):
    faults = causes(api.try_create(definition(version(spec))))
    assert words in faults["spec.validation.openAPIV3Schema.properties[spec]." + field]


def test_status_scale_columns_and_field_selectors(api):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.ready"}
    columns = [{"name": "Web", "type": "integer", "jsonPath": '.spec.ports[?(@.name=="web")].port'}]
    widgets = Widgets(
        api,
        version(
            struct(size=INTEGER, ports={"type": "array", "items": struct(name=STRING, port=INTEGER)}),
            subresources={"status": {}, "scale": scale},
            additionalPrinterColumns=columns,
            selectableFields=[{"jsonPath": ".spec.size"}],
        ),
    )
    assert causes(api.try_create(widgets.new() | {"spec": ["x"]}))[".spec.size"].endswith(
        "[x] is of the type []interface {}, expected map[string]interface{}"
    )
    api.create(widgets.new("other", size=1))
    path = api.path(api.create(widgets.new(size=1, ports=[{"name": "dns", "port": 53}, {"name": "web", "port": 80}])))
    api.patch(path + "/status", {"spec": {"size": 7}, "status": {"ready": 1}})
    scaled = api.patch(path + "/scale", {"spec": {"replicas": 2}})
    assert (scaled["status"]["replicas"], api.get(path)["metadata"]["generation"]) == (1, 2)
    table = api.get(widgets.path(), headers=TABLE, fieldSelector="spec.size=2")
    assert [row["cells"] for row in table["rows"]] == [["w", 80]]


def test_versions_share_objects_and_a_deprecated_one_warns(api):
    widgets = Widgets(
        api, version(struct(a=INTEGER, b=INTEGER)), version(struct(a=INTEGER), "v1beta1", deprecated=True)
    )
    api.create(widgets.new(a=1, b=2))
    reply = api.request("GET", widgets.new(at="v1beta1"))
    assert (reply.json["apiVersion"], reply.json["spec"]) == (f"{widgets.group}/v1beta1", {"a": 1})
    assert reply.warnings == [f"{widgets.group}/v1beta1 Widget is deprecated; use {widgets.group}/v1 Widget"]


def test_a_dry_run_loses_what_the_storage_version_lacks(api):
    widgets = Widgets(api, version(struct(a=INTEGER)), version(struct(a=INTEGER, b=INTEGER), "v2"))
    assert api.create(widgets.new(at="v2", a=1, b=2), dryRun="All")["spec"] == {"a": 1}


@pytest.mark.parametrize("review", ["v1", "v1beta1"])
def test_a_webhook_converts_between_versions(api, webhook_server, review):
    def convert(request):
        wanted = request["desiredAPIVersion"]
        name = "size" if wanted.endswith("/v1") else "count"
        objects = [
            o | {"apiVersion": wanted, "spec": {name: sum(o.get("spec", {}).values())}} for o in request["objects"]
        ]
        if any(o["spec"][name] == 13 for o in objects):
            return {"result": {"status": "Failure", "message": "unlucky"}}
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    hook = {"clientConfig": webhook_server.serve(convert).client_config, "conversionReviewVersions": [review]}
    conversion = {"strategy": "Webhook", "webhook": hook}
    widgets = Widgets(api, version(struct(size=INTEGER)), version(struct(count=INTEGER), "v2"), conversion=conversion)
    with api.watch(widgets.path("v2")) as events:
        assert api.create(widgets.new(at="v2", count=4))["spec"] == {"count": 4}
        assert next(events)["object"]["spec"] == {"count": 4}
    assert [w["spec"] for w in api.list(widgets.path())] == [{"size": 4}]
    assert api.try_create(widgets.new("x", at="v2", count=13)).message.endswith("Kind=Widget failed: unlucky")
    api.delete(widgets.new())


def test_a_name_that_is_taken_waits_until_it_is_free(api):
    first = Widgets(api, version(STRING))
    second = api.create(definition(version(STRING), group=first.group, plural="gadgets"))
    wait_until(lambda: condition(api.get(second), "NamesAccepted")["message"] == '"WidgetList" is already in use')
    api.delete(first.definition)
    wait_until(lambda: condition(api.get(second), "Established")["status"] == "True")


def test_a_definition_goes_after_its_objects_and_ends_their_watches(api):
    widgets = Widgets(api, version(struct(a=INTEGER)))
    plain = api.create(widgets.new("plain"))
    held = api.create(widgets.new("held", metadata={"finalizers": ["example.com/hold"]}))
    with api.watch(widgets.path()) as events:
        api.delete(widgets.definition)
        wait_until(lambda: not api.exists(plain) and api.get(held)["metadata"]["deletionTimestamp"])
        assert "custom resource definition is terminating" in api.try_create(widgets.new("late")).message
        api.patch(held, {"metadata": {"finalizers": None}})
        assert [event["type"] for event in events].count("DELETED") == 2
    wait_until(lambda: not api.exists(widgets.definition))
