"""Each built-in kind's defaults, validation, update rules, warnings, fields and columns."""

import copy
import json
from pathlib import Path

import pytest
import yaml

from harness import MERGE, obj, pod, unique, wait_until

EXAMPLES = {}
for example in yaml.safe_load_all((Path(__file__).parent / "kinds.yaml").read_text()):
    EXAMPLES[f"{example['kind']}/{example['metadata']['name']}"] = example
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
CONTAINER = "spec.containers.0"


def steps(path):
    return [int(step) if step.isdigit() else step for step in path.split(".")]


def at(thing, path):
    """The value at a dotted path, or None."""
    for step in steps(path):
        thing = thing[step] if isinstance(thing, list) else (thing or {}).get(step)
    return thing


def edited(thing, path, value):
    """A copy with the value at a dotted path replaced, or with None removed."""
    thing = parent = copy.deepcopy(thing)
    *way, last = steps(path)
    for step in way:
        parent = parent[step] if isinstance(parent, list) else parent.setdefault(step, {})
    if value is None:
        del parent[last]
    else:
        parent[last] = value
    return thing


def causes(response):
    assert response.status == 422, response.body
    return [f"{cause['field']}: {cause['message']}" for cause in response.json["details"]["causes"]]


def dry_run(api, thing, headers=None):
    return api.request("POST", api.collection_of(thing), thing, headers=headers, dryRun="All")


def test_an_example_of_every_kind_is_accepted(api):
    refused = {name: reply.message for name, thing in EXAMPLES.items() if (reply := dry_run(api, thing)).status != 201}
    assert refused == {}


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("Pod/full", f"{CONTAINER}.imagePullPolicy", "Always"),
        ("Pod/full", "spec.initContainers.0.imagePullPolicy", "IfNotPresent"),
        ("Pod/full", f"{CONTAINER}.resources.requests.memory", "1Gi"),
        ("Pod/full", f"{CONTAINER}.resources.requests.cpu", "500m"),
        ("Pod/full", "spec.resources.limits.hugepages-2Mi", "4Mi"),
        ("Pod/full", "spec.topologySpreadConstraints.0.labelSelector.matchExpressions.0.values", ["front"]),
        ("Pod/full", "spec.initContainers.0.securityContext.appArmorProfile.localhostProfile", "mine"),
        ("Pod/full", "status.conditions.0.reason", "SchedulingGated"),
        ("StatefulSet/db", "spec.updateStrategy.rollingUpdate", {"partition": 1}),
        ("StatefulSet/db", "spec.volumeClaimTemplates.0.status", {"phase": "Pending"}),
        ("ReplicationController/old", "spec.selector", {"app": "old"}),
        ("Job/work", "spec.backoffLimit", 2**31 - 1),
        ("Job/work", "metadata.labels.job-name", "work"),
        ("HorizontalPodAutoscaler/scaler", "spec.behavior.scaleUp.policies.0.value", 4),
        ("Service/web", "spec.ports.1.targetPort", 81),
        ("NetworkPolicy/fence", "spec.policyTypes", ["Ingress", "Egress"]),
        ("Secret/pair", "data", {"tls.crt": "YQ==", "tls.key": "Yg=="}),
        ("Lease/lock", "spec.strategy", None),
        ("Node/kinds", "spec.podCIDRs", ["10.9.0.0/24"]),
        ("LimitRange/limits", "spec.limits.0.defaultRequest", {"cpu": "1"}),
        ("PersistentVolumeClaim/data", "spec.dataSourceRef.name", "other"),
        ("RoleBinding/readers", "subjects.0.apiGroup", "rbac.authorization.k8s.io"),
    ],
)
def test_the_server_fills_in(api, name, path, value):
    assert at(dry_run(api, EXAMPLES[name]).checked(), path) == value


@pytest.mark.parametrize(
    ("written", "shown"),
    [("1.5Gi", "1536Mi"), ("1000m", "1"), ("0.1Ki", "102400m"), ("12e6", "12e6"), ("1.5e3", "1500"), ("100n", "1m")],
)
def test_quantities_become_canonical(api, written, shown):
    quota = edited(EXAMPLES["ResourceQuota/quota"], "spec.hard", {"memory": written})
    assert dry_run(api, quota).checked()["spec"]["hard"] == {"memory": shown}


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        ("Pod/full", "spec.initContainers.0.restartPolicy", None,
         "spec.initContainers[0].startupProbe: Forbidden: may not be set for init containers without restartPolicy=Always"),
        ("Pod/full", f"{CONTAINER}.resources.requests.cpu", "2",
         'spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu limit of 1500m'),
        ("Pod/full", "spec.volumes.0.projected.defaultMode", 512, 'spec.containers[0].volumeMounts[0].name: Not found: "files"'),
        ("Pod/full", "spec.hostname", "a.b", 'spec.hostname: Invalid value: "a.b": must not contain dots'),
        ("Pod/full", "metadata.finalizers.0", "bare", 'metadata.finalizers[0]: Invalid value: "bare": name is neither'),
        ("PodTemplate/volumes", "template.spec.volumes.3.gcePersistentDisk.pdName", "",
         "template.spec.volumes[3].persistentDisk.pdName: Required value"),
        ("Deployment/web", "spec.strategy.type", "Sideways",
         'spec.strategy: Unsupported value: {"Type":"Sideways","RollingUpdate":{"MaxUnavailable":"10%","MaxSurge":0}}'),
        ("Deployment/web", "spec.template.metadata.labels.app", "db",
         'spec.template.metadata.labels: Invalid value: {"app":"db"}: `selector` does not match template `labels`'),
        ("Job/work", "spec.successPolicy.rules.0.succeededIndexes", "3,1",
         'spec.successPolicy.rules[0].succeededIndexes: Invalid value: "3,1": error parsing succeededIndexes: non-incr'),
        ("CronJob/nightly", "spec.schedule", "60 * * * *",
         'spec.schedule: Invalid value: "60 * * * *": end of range (60) above maximum (59): 60'),
        ("CronJob/nightly", "spec.timeZone", "Mars/Base", 'spec.timeZone: Invalid value: "Mars/Base": unknown time zone'),
        ("HorizontalPodAutoscaler/simple", "spec.targetCPUUtilizationPercentage", 0,
         "spec.metrics[0].resource.target.averageUtilization: Invalid value: 0: must be greater than 0"),
        ("Service/web", "spec.externalIPs.0", "127.0.0.1", 'spec.externalIPs[0]: Invalid value: "127.0.0.1": may not be in'),
        ("EndpointSlice/slice", "endpoints.0.addresses.0", "2001:DB8::1",
         'endpoints[0].addresses[0]: Invalid value: "2001:DB8::1": must be in canonical form ("2001:db8::1")'),
        ("NetworkPolicy/fence", "spec.egress.0.to.0.ipBlock.except.0", "11.0.0.0/16",
         'spec.egress[0].to[0].ipBlock.except[0]: Invalid value: "11.0.0.0/16": must be a strict subset of `cidr`'),
        ("Secret/pair", "stringData", {"tls.crt": "a"}, "data[tls.key]: Required value"),
        ("Event/new", "eventTime", None, "eventTime: Required value"),
        ("LimitRange/limits", "spec.limits.0.min.cpu", "9", 'spec.limits[0].min[cpu]: Invalid value: "9": min value 9 is'),
        ("ValidatingAdmissionPolicy/kinds", "spec.validations.0.expression", "1",
         'spec.validations[0].expression: Invalid value: "1": must evaluate to bool'),
        ("DeviceClass/kinds", "spec.selectors.0.cel.expression", "device.colour",
         'spec.selectors[0].cel.expression: Invalid value: "device.colour": compilation failed'),
        ("DeviceClass/kinds", "spec.selectors.0.cel.expression", "cel.bind(d, device.driver, d)",
         'spec.selectors[0].cel.expression: Invalid value: "cel.bind(d, device.driver, d)": must evaluate to bool'),
        ("DeviceClass/kinds", "spec.selectors.0.cel.expression", "device.attributes.all(a, " * 4 + "a == 'x'))))",
         "spec.selectors[0].cel.expression: Forbidden: too complex, exceeds cost limit"),
        ("Pod/full", "spec.resources.claims", [{"name": "gpu", "request": "A"}], "spec.resources.claims[0].request: Invalid"),
        ("PersistentVolume/kinds", "spec.capacity", {}, "spec.capacity: Unsupported value: {}: "),
        ("Service/alias", "spec.internalTrafficPolicy", "Near", "spec.internalTrafficPolicy: Unsupported value"),
        ("Node/kinds", "metadata.annotations", {"scheduler.alpha.kubernetes.io/taints": '[{"key": "a"}]'},
         "metadata.annotations.scheduler.alpha.kubernetes.io/taints[0].effect: Required value"),
        ("Node/kinds", "metadata.annotations", {"scheduler.alpha.kubernetes.io/preferAvoidPods": '{"preferAvoidPods": [{}]}'},
         "metadata.annotations.scheduler.alpha.kubernetes.io/preferAvoidPods[0].PodSignature: Required value"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(api, name, path, value, cause):
    found = causes(dry_run(api, edited(EXAMPLES[name], path, value)))
    assert any(text.startswith(cause) for text in found), found


@pytest.mark.parametrize(
    ("name", "patch", "field"),
    [
        ("Pod/full", {"spec": {"hostname": "other"}}, "spec"),
        ("Pod/full", {"spec": {"activeDeadlineSeconds": 101}}, "spec.activeDeadlineSeconds"),
        ("Pod/full", {"spec": {"activeDeadlineSeconds": 99, "nodeSelector": {"more": "narrow"}}}, None),
        ("Pod/full", {"spec": {"resources": {"limits": {"memory": str(2**31)}}}}, None),
        ("StatefulSet/db", {"spec": {"serviceName": "other"}}, "spec"),
        ("Deployment/web", {"spec": {"selector": {"matchExpressions": None}}}, "spec.selector"),
        ("Job/work", {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}, None),
        ("Job/work", {"spec": {"completions": 6}}, "spec.completions"),
        ("ConfigMap/settings", {"data": {"a": "c"}}, "data"),
        ("PersistentVolumeClaim/data", {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}, "spec"),
        ("RoleBinding/readers", {"roleRef": {"name": "other"}}, "roleRef"),
        ("Service/web", {"spec": {"type": "ClusterIP", "loadBalancerSourceRanges": None}}, None),
    ],
)
def test_only_some_things_may_change(api, name, patch, field):
    thing = api.create({**EXAMPLES[name], "metadata": {"name": "a"}})
    reply = api.request("PATCH", thing, patch, MERGE)
    assert (causes(reply)[0].split(":")[0] if reply.status != 200 else None) == field


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        (
            "Pod/full",
            'spec.nodeSelector[beta.kubernetes.io/os]: deprecated since v1.14; use "kubernetes.io/os" instead',
        ),
        ("PodTemplate/volumes", 'volume "q" (ConfigMap "c"): overlapping paths: "a/b" with "a"'),
        ("Secret/pair", "tls: failed to find any PEM data in certificate input"),
    ],
)
def test_what_is_allowed_but_unwise_gets_a_warning(api, name, warning):
    assert warning in dry_run(api, EXAMPLES[name]).warnings


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Pod/full", {"Ready": "0/2", "Status": "SchedulingGated", "Readiness Gates": "0/1"}),
        ("Service/web", {"External-IP": "192.0.2.1", "Port(s)": "80/TCP,81/UDP"}),
        ("Endpoints/outside", {"Endpoints": "192.0.2.1:80,192.0.2.1:81"}),
        ("HorizontalPodAutoscaler/scaler", {"Targets": "<unknown>/1k, <unknown>/2 + 3 more..."}),
        ("Node/kinds", {"Status": "Unknown,SchedulingDisabled", "Roles": "edge", "Internal-IP": "192.0.2.1"}),
        ("Event/new", {"Object": "pod/p", "Source": "example.com/c, i", "Count": 2}),
    ],
)
def test_a_table_shows(api, name, cells):
    table = dry_run(api, EXAMPLES[name], TABLE).checked()
    row = dict(zip((column["name"] for column in table["columnDefinitions"]), table["rows"][0]["cells"], strict=True))
    assert {column: row[column] for column in cells} == cells


def test_generation_counts_changes_of_the_spec_alone(api):
    thing = api.create(EXAMPLES["NetworkPolicy/fence"])
    assert api.patch(thing, {"metadata": {"labels": {"a": "b"}}})["metadata"]["generation"] == 1
    assert api.patch(thing, {"spec": {"egress": None}})["metadata"]["generation"] == 2


def test_an_event_is_the_same_in_both_groups(api):
    api.create(EXAMPLES["Event/new"])
    [event] = api.list("events", fieldSelector="involvedObject.name=p,source=example.com/c")
    assert (event["message"], event["reportingComponent"]) == ("n", "example.com/c")
    path = f"/apis/events.k8s.io/v1/namespaces/{api.namespace}/events"
    assert [event["note"] for event in api.list(path, fieldSelector="regarding.name=p")] == ["n"]


def test_an_autoscaler_survives_an_update_through_v1(api):
    stored = api.create(EXAMPLES["HorizontalPodAutoscaler/scaler"])
    path = f"/apis/autoscaling/v1/namespaces/{api.namespace}/horizontalpodautoscalers/scaler"
    old = api.patch(path, {"spec": {"maxReplicas": 9}})
    assert old["spec"]["targetCPUUtilizationPercentage"] == 50
    others = json.loads(old["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/metrics"])
    assert others[2] == {"type": "External", "external": {"metricName": "m", "targetAverageValue": "3"}}
    assert api.get(stored)["spec"] == {**stored["spec"], "maxReplicas": 9}


def test_each_subresource_of_a_pod_changes_only_its_part(api):
    api.create(edited(pod("p", schedulerName="nobody"), f"{CONTAINER}.resources", {"requests": {"cpu": "1"}}))
    wish = edited(api.get("pods/p"), f"{CONTAINER}.resources.requests.cpu", "2")
    wish["spec"]["ephemeralContainers"] = [{"name": "debug", "image": "d"}]
    wish["status"]["message"] = "hello"
    del wish["metadata"]["resourceVersion"]
    parts = {
        "resize": f"{CONTAINER}.resources.requests.cpu",
        "ephemeralcontainers": "spec.ephemeralContainers",
        "status": "status.message",
    }
    before = api.get("pods/p")
    for subresource, part in parts.items():
        after = api.update(wish, subresource, dryRun="All")
        assert [path for path in parts.values() if at(after, path) != at(before, path)] == [part]


def test_a_job_cannot_complete_without_meeting_its_criteria(api):
    api.create(EXAMPLES["Job/work"])
    status = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    found = causes(api.request("PATCH", "jobs/work/status", status, MERGE))
    assert "status.completionTime: Required value: completionTime is required for Complete jobs" in found
    assert any("without the SuccessCriteriaMet=true condition" in text for text in found)


def test_empty_resources_of_a_pod_hide_those_of_its_containers(api):
    thing = pod(container={"resources": {"requests": {"cpu": "1"}}}, resources={})
    assert dry_run(api, thing).checked()["status"]["qosClass"] == "BestEffort"


@pytest.mark.parametrize(("name", "spec"), [("ResourceClaim/gpu", "spec"), ("ResourceClaimTemplate/gpu", "spec.spec")])
def test_admin_access_to_devices_needs_a_label_on_the_namespace(api, namespace, name, spec):
    thing = edited(EXAMPLES[name], f"{spec}.devices.requests.0.exactly.adminAccess", True)
    [cause] = causes(dry_run(api, thing))
    assert cause.startswith("spec.devices.requests[0].adminAccess: Forbidden: admin access to devices requires")
    api.patch(f"namespaces/{namespace}", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    assert dry_run(api, thing).status == 201


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("ValidatingAdmissionPolicy", 'must have "get" permission on all objects of the referenced paramKind'),
        ("ValidatingAdmissionPolicyBinding", 'does not have "get" permission for all groups, versions and resources'),
    ],
)
def test_the_author_of_a_policy_must_be_able_to_read_its_parameters(api, kind, cause):
    name, rbac = unique("author"), "rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["create"]}
    role = api.create(obj(rbac, "ClusterRole", name, rules=[rule]))
    granted = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}]}
    api.create(obj(rbac, "ClusterRoleBinding", name, **granted))
    author, thing = api.impersonating(name), EXAMPLES[f"{kind}/kinds"]
    [found] = wait_until(lambda: causes(dry_run(author, thing)))
    assert f"user &{{{name}  [system:authenticated] map[]}} {cause}" in found
    api.patch(role, {"rules": [rule | {"verbs": ["create", "get"]}]})
    wait_until(lambda: dry_run(author, thing).status == 201)


def test_the_label_selector_of_an_access_review_is_checked_as_one(api):
    selector = {"requirements": [{"key": "-", "operator": "Exists"}]}
    review = {"spec": {"user": "u", "resourceAttributes": {"labelSelector": selector}}}
    [cause] = causes(api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review))
    assert cause.startswith('spec.resourceAttributes.labelSelector.requirements[0].key: Invalid value: "-"')
