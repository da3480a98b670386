"""Mutating and validating admission webhooks."""

import threading

import pytest

from harness import MERGE, obj, pod, unique, wait_until
from harness.pki import Certificate
from harness.webhook import WebhookServer, allow, deny

SIDECAR = {
    "name": "plugin",
    "image": "busybox",
    "restartPolicy": "Always",
    "startupProbe": {"exec": {"command": ["true"]}},
}


def rule(resource, group="", version="v1", operations=("CREATE",)):
    return [{"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": list(operations)}]


def config_map(name="a", **metadata):
    return obj("v1", "ConfigMap", name, metadata, data={"n": "0"})


def add(path, value):
    return allow([{"op": "add", "path": path, "value": value}])


@pytest.fixture
def install(api, webhook_server):
    """install("Mutating", answer, **settings) gives a Hook on this namespace's new ConfigMaps, once it is in force.

    Several webhooks for one configuration are passed as (answer, settings) pairs, and give a list.
    """
    here = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    wait_until(lambda: api.exists("configmaps/kube-root-ca.crt"))

    def configure(kind, *given, **settings):
        pairs = [(given[0], settings)] if callable(given[0]) else list(given)
        pairs.append((lambda request: allow(), {"rules": rule("secrets")}))  # shows that the rest are live
        hooks = [webhook_server.serve(answer) for answer, _ in pairs]
        common = {
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": here,
            "rules": rule("configmaps"),
        }
        webhooks = [
            {"name": f"hook{i}.example.com", "clientConfig": hook.client_config, **common, **pairs[i][1]}
            for i, hook in enumerate(hooks)
        ]
        api.create(
            obj("admissionregistration.k8s.io/v1", kind + "WebhookConfiguration", unique("hooks"), webhooks=webhooks)
        )
        wait_until(lambda: api.create(obj("v1", "Secret", "probe"), dryRun="All") and hooks[-1].requests)
        return hooks[0] if len(hooks) == 2 else hooks[:-1]

    return configure


def test_a_webhooks_path_is_tidied(api, install, webhook_server):
    hook = webhook_server.serve(lambda request: allow())
    server, _, path = hook.client_config["url"].rpartition("/")
    install("Validating", allow, clientConfig=hook.client_config | {"url": f"{server}//{path}/"})
    api.create(config_map())
    assert len(hook.requests) == 1


def test_a_webhook_is_told_the_whole_request(api, install):
    hook = install("Validating", lambda request: allow(), rules=rule("configmaps", operations=["*"]))
    api.create(config_map(), fieldManager="me")
    api.patch("configmaps/a", {"data": {"n": "1"}}, dryRun="All")
    api.delete("configmaps/a")
    create, update, delete = hook.requests
    assert create["kind"] == create["requestKind"] == {"group": "", "version": "v1", "kind": "ConfigMap"}
    assert create["resource"] == {"group": "", "version": "v1", "resource": "configmaps"}
    assert (create["name"], create["namespace"], create["oldObject"]) == ("a", api.namespace, None)
    assert create["options"] == {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", "fieldManager": "me"}
    assert "system:authenticated" in create["userInfo"]["groups"]
    assert [(r["operation"], r["dryRun"]) for r in hook.requests] == [
        ("CREATE", False),
        ("UPDATE", True),
        ("DELETE", False),
    ]
    assert (update["oldObject"]["data"], update["object"]["data"]) == ({"n": "0"}, {"n": "1"})
    assert (delete["object"], delete["oldObject"]["data"], delete["options"]["kind"]) == (
        None,
        {"n": "0"},
        "DeleteOptions",
    )


@pytest.mark.parametrize(
    ("answer", "code", "ending"),
    [
        (deny("no thanks"), 400, ": no thanks"),
        (deny("no thanks", code=422, reason="Invalid"), 422, ": no thanks"),
        ({"allowed": False}, 400, " without explanation"),
    ],
)
def test_a_refusal_reaches_the_client_with_its_warnings(api, install, answer, code, ending):
    install("Validating", lambda request: {**answer, "warnings": ["careful"]}, failurePolicy="Ignore")
    response = api.try_create(config_map())
    assert (response.status, response.warnings) == (code, ["careful"])
    assert response.message == 'admission webhook "hook0.example.com" denied the request' + ending
    assert not api.exists("configmaps/a")


def test_an_injected_container_is_defaulted_and_gets_the_token(api, install):
    install(
        "Mutating",
        lambda request: add("/spec/containers/-", {"name": "proxy", "image": "proxy:1", "junk": 1}),
        rules=rule("pods"),
    )
    main, proxy = api.create(pod())["spec"]["containers"]
    assert proxy["imagePullPolicy"] == "IfNotPresent"
    assert proxy["volumeMounts"] == main["volumeMounts"]
    assert "junk" not in proxy


@pytest.mark.parametrize(("policy", "calls"), [("Never", 1), ("IfNeeded", 2)])
def test_a_webhook_can_ask_to_see_later_changes(api, install, policy, calls):
    first, second = install(
        "Mutating",
        (lambda request: add("/data/seen", ",".join(request["object"]["data"])), {"reinvocationPolicy": policy}),
        (lambda request: add("/data/late", "1"), {}),
    )
    assert ("late" in api.create(config_map())["data"]["seen"]) == (calls == 2)
    assert (len(first.requests), len(second.requests)) == (calls, 1)


@pytest.mark.parametrize(
    "narrowing",
    [
        {"objectSelector": {"matchLabels": {"check": "yes"}}},
        {"matchConditions": [{"name": "labelled", "expression": "has(object.metadata.labels)"}]},
    ],
)
def test_a_webhook_sees_only_what_it_selects(api, install, narrowing):
    install("Validating", lambda request: deny("no"), **narrowing)
    assert api.try_create(config_map("plain")).status == 201
    assert api.try_create(config_map(labels={"check": "yes"})).status == 400
    assert api.but(namespace="default").try_create(config_map(labels={"check": "yes"}), dryRun="All").status == 201


def test_a_condition_that_cannot_be_evaluated_forbids_the_request(api, install):
    install(
        "Validating",
        lambda request: allow(),
        matchConditions=[{"name": "a", "expression": "object.data.missing == 'x'"}],
    )
    response = api.try_create(config_map())
    assert response.status == 403
    assert "no such key: missing" in response.message


@pytest.mark.parametrize("policy", ["Exact", "Equivalent"])
def test_an_equivalent_version_is_converted_for_the_webhook_and_back(api, install, policy):
    hook = install(
        "Mutating",
        lambda request: add("/spec/targetCPUUtilizationPercentage", 42),
        rules=rule("horizontalpodautoscalers", "autoscaling"),
        matchPolicy=policy,
    )
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 2}
    made = api.create(obj("autoscaling/v2", "HorizontalPodAutoscaler", "a", spec=spec))
    target = made["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"]
    versions = [(r["kind"]["version"], r["requestKind"]["version"]) for r in hook.requests]
    assert (target, versions) == ((42, [("v1", "v2")]) if policy == "Equivalent" else (80, []))


def test_a_subresource_is_reviewed_as_its_own_kind(api, install):
    hook = install(
        "Mutating", lambda request: add("/spec/replicas", 2), rules=rule("*/scale", "apps", operations=["UPDATE"])
    )
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": pod(schedulerName="nobody")["spec"]}
    api.create(obj("apps/v1", "ReplicaSet", "web", spec={"selector": {"matchLabels": labels}, "template": template}))
    assert api.patch("replicasets/web/scale", {"spec": {"replicas": 9}})["spec"]["replicas"] == 2
    assert hook.requests[0]["kind"] == {"group": "autoscaling", "version": "v1", "kind": "Scale"}
    assert hook.requests[0]["subResource"] == "scale"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((500, b"oops"), 'failed to call webhook: an error on the server ("'),
        ((404, b""), "failed to call webhook: the server could not find the requested resource"),
        (allow(uid="other"), "received invalid webhook response: expected response.uid="),
        (allow(patch=None, patchType="JSONPatch"), "webhook returned response.patchType but not response.patch"),
        (
            {"allowed": True, "patchType": "JSONPatch", "patch": "e30="},
            "received undecodable patch in webhook response",
        ),
    ],
)
def test_a_broken_webhook_is_up_to_its_failure_policy(api, install, answer, cause):
    strict = {"objectSelector": {"matchLabels": {"strict": "yes"}}}
    install("Mutating", (lambda request: answer, {"failurePolicy": "Ignore"}), (lambda request: answer, strict))
    response = api.try_create(config_map(labels={"strict": "yes"}))
    assert response.status == 500
    assert response.message.startswith('Internal error occurred: failed calling webhook "hook1.example.com": ')
    assert cause in response.message
    assert api.try_create(config_map()).status == 201


def test_a_webhook_is_not_trusted_without_its_ca(api, install, webhook_server):
    hook = webhook_server.serve(lambda request: allow())
    install("Validating", lambda request: allow(), clientConfig={"url": hook.client_config["url"]})
    assert "certificate" in api.try_create(config_map()).message
    assert not hook.requests


def test_a_missing_service_is_named(api, install):
    install(
        "Validating",
        lambda request: allow(),
        clientConfig={"service": {"namespace": "default", "name": "ghost", "path": "/check"}},
    )
    assert api.try_create(config_map()).message.endswith(
        'Post "https://ghost.default.svc:443/check?timeout=10s": service "ghost" not found'
    )


def test_a_hung_webhook_times_out_and_delays_nobody_else(api, install):
    release, replies = threading.Event(), []
    hook = install("Validating", lambda request: release.wait(30) and allow(), timeoutSeconds=1)
    waiter = threading.Thread(target=lambda: replies.append(api.try_create(config_map())))
    waiter.start()
    wait_until(lambda: hook.requests)
    api.create(obj("v1", "ServiceAccount", "other"))
    waiter.join()
    release.set()
    assert replies[0].status == 500
    assert "?timeout=1s" in replies[0].message


def test_validating_webhooks_are_called_at_once(api, install):
    meeting = threading.Barrier(2, timeout=8)
    install("Validating", *[(lambda request: allow(warnings=[f"arrival {meeting.wait()}"]), {})] * 2)
    assert sorted(api.try_create(config_map()).warnings) == ["arrival 0", "arrival 1"]


def test_webhooks_cannot_lock_their_own_configuration(api, install):
    everything = rule("*", "admissionregistration.k8s.io", operations=["*"])
    install("Validating", lambda request: deny("no"), rules=everything)
    assert api.request("PATCH", api.leftovers[-1], {"metadata": {"labels": {"a": "b"}}}, MERGE).status == 200


def strip_restart_policy(request):
    return allow([{"op": "remove", "path": "/spec/initContainers/0/restartPolicy"}])


def test_a_sidecar_is_accepted_until_a_webhook_removes_its_restart_policy(api, install):
    api.create(pod("before", initContainers=[SIDECAR]))
    install("Mutating", strip_restart_policy, rules=rule("pods"))
    assert api.try_create(pod(initContainers=[SIDECAR])).message == (
        'Pod "test" is invalid: spec.initContainers[0].startupProbe: Forbidden: '
        "may not be set for init containers without restartPolicy=Always"
    )


@pytest.mark.coracle_only
def test_a_webhook_that_makes_an_object_invalid_is_named_with_what_it_changed(api, install):
    install("Mutating", strip_restart_policy, rules=rule("pods"))
    assert api.try_create(pod(initContainers=[SIDECAR])).warnings == [
        'the object was valid until webhooks changed it: mutating webhook "hook0.example.com" '
        "removed spec.initContainers[0].restartPolicy"
    ]
    already_wrong = api.try_create(pod(initContainers=[SIDECAR], dnsPolicy="Sometimes"))
    assert (already_wrong.status, already_wrong.warnings) == (422, [])


@pytest.mark.parametrize(
    ("names", "signer_is_trusted", "admitted"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:elsewhere", True, False)],
)
def test_a_server_may_have_the_same_name_as_its_authority(
    api, install, tmp_path_factory, names, signer_is_trusted, admitted
):
    signer, stranger = (Certificate(tmp_path_factory.mktemp("ca")) for _ in range(2))
    with WebhookServer(Certificate(tmp_path_factory.mktemp("server"), names, issuer=signer)) as server:
        trusted = signer if signer_is_trusted else stranger
        client_config = server.serve(lambda request: allow()).client_config | {"caBundle": trusted.bundle}
        install("Validating", lambda request: allow(), clientConfig=client_config)
        reply = api.try_create(config_map())
        server.shutdown()
    assert reply.status == 201 if admitted else "failed to verify certificate" in reply.message
