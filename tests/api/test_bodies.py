"""How bodies are read: field validation, types, YAML and protobuf."""

import pytest

from harness import obj, pod

PROTOBUF = "application/vnd.kubernetes.protobuf"
MISSPELT = '{"metadata": {"name": "c", "lables": {}}, "data": {"a": "1", "a": "2"}}'


def field(number, content):
    """A protobuf field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def test_unknown_and_repeated_fields_warn_by_default(api):
    reply = api.request("POST", "configmaps", MISSPELT)
    assert reply.warnings == ['unknown field "metadata.lables"', 'duplicate field "data.a"']
    assert reply.json["data"] == {"a": "2"}
    assert "lables" not in reply.json["metadata"]


def test_strict_validation_refuses_them_and_ignore_is_silent(api):
    strict = api.request("POST", "configmaps", MISSPELT, fieldValidation="Strict")
    assert strict.status == 400
    assert strict.message.endswith('strict decoding error: unknown field "metadata.lables", duplicate field "data.a"')
    ignored = api.request("POST", "configmaps", MISSPELT, fieldValidation="Ignore")
    assert (ignored.status, ignored.warnings) == (201, [])


@pytest.mark.parametrize(
    ("container", "message"),
    [
        ({"image": 1}, "cannot unmarshal number into Go struct field Container.spec.containers.image of type string"),
        ({"ports": [{"protocol": True}]}, "ContainerPort.spec.containers.ports.protocol of type v1.Protocol"),
        (
            {"resources": {"limits": []}},
            "ResourceRequirements.spec.containers.resources.limits of type v1.ResourceList",
        ),
        ({"ports": [{"containerPort": 1.5}]}, "cannot unmarshal number 1.5 into Go struct field"),
        ({"resources": {"limits": {"cpu": "lots"}}}, "quantities must match the regular expression"),
        ({"livenessProbe": {"httpGet": {"port": []}}}, "livenessProbe.httpGet.port of type int32"),
    ],
)
def test_a_value_of_the_wrong_type_is_a_bad_request(api, container, message):
    reply = api.try_create(pod(container=container))
    assert reply.status == 400
    assert reply.message.startswith('Pod in version "v1" cannot be handled as a Pod: ')
    assert message in reply.message


def test_yaml_is_typed_the_1_1_way_and_its_anchors_are_expanded(api):
    text = (
        "metadata:\r\n  name: c\r\n  labels: &labels {a: 'yes'}\r\nimmutable: yes\r\ndata: {<<: *labels, 0x10: '1'}\r\n"
    )
    created = api.request("POST", "configmaps", "\ufeff" + text, "application/yaml").checked()
    assert (created["immutable"], created["data"]) == (True, {"a": "yes", "16": "1"})


def test_a_repeated_yaml_key_is_refused_when_strict(api):
    reply = api.request(
        "POST", "configmaps", "metadata:\n  name: a\n  name: b\n", "application/yaml", fieldValidation="Strict"
    )
    assert reply.status == 400
    assert 'line 3: key "name" already set in map' in reply.message


def test_yaml_that_expands_without_bound_is_refused(api):
    lines = ["a0: &a0 [x]"] + [f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]" for i in range(1, 40)]
    reply = api.request("POST", "configmaps", "\n".join(lines), "application/yaml")
    assert reply.status == 400
    assert "excessive aliasing" in reply.message


@pytest.mark.coracle_only
def test_a_body_that_its_zero_values_make_too_large_is_refused_before_validation(api):
    template = obj("v1", "PodTemplate", "t", template={"spec": {"containers": [{}] * 150_000}})
    assert api.try_create(template).status == 413


def test_a_protobuf_body_may_leave_its_type_blank(api):
    secret = field(1, field(1, b"s")) + field(2, field(1, b"key") + field(2, b"\xff\x00"))
    assert api.request("POST", "secrets", b"k8s\0" + field(2, secret), PROTOBUF).checked()["data"] == {"key": "/wA="}
    assert api.request("POST", "secrets", b"k8s\0" + field(2, secret)[:-1], PROTOBUF).status == 400


def test_what_is_read_as_protobuf_can_be_written_back_unchanged(api):
    probe = {"httpGet": {"port": "web"}}
    spec = pod(container={"resources": {"limits": {"memory": "1.5Gi"}}, "readinessProbe": probe})["spec"]
    created = api.create(obj("v1", "PodTemplate", "t", template={"spec": spec}))
    encoded = api.request("GET", created, headers={"Accept": PROTOBUF})
    assert encoded.body.startswith(b"k8s\0" + field(1, field(1, b"v1") + field(2, b"PodTemplate")))
    assert api.request("PUT", created, encoded.body, PROTOBUF).checked() == created


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:02.000000Z", "1969-12-31T23:59:59.500000Z", "9999-12-31T23:59:59.000001Z"]
)
def test_a_time_in_any_year_survives_protobuf(api, time):
    created = api.create(obj("coordination.k8s.io/v1", "Lease", "l", spec={"renewTime": time}))
    encoded = api.request("GET", created, headers={"Accept": PROTOBUF})
    assert api.request("PUT", created, encoded.body, PROTOBUF).checked()["spec"] == {"renewTime": time}


def test_a_protobuf_watch_sends_framed_events(api):
    api.create(obj("v1", "Secret", "s"))
    whole = api.request("GET", "secrets/s", headers={"Accept": PROTOBUF}).body
    with api.open("GET", "secrets", headers={"Accept": PROTOBUF}, watch="true", resourceVersion="0") as stream:
        event = stream.read(int.from_bytes(stream.read(4), "big"))
    assert event.startswith(field(1, b"ADDED"))
    assert event.endswith(whole)
