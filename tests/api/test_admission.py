"""The built-in admission plugins. Upstream reads their settings from caches, hence the waits on dry runs."""

import base64

import pytest

from harness import obj, pod, unique, wait_until
from harness.cluster import run

TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def admitted(api, thing):
    return api.create(thing, dryRun="All")


def refusal(api, thing):
    """The message with which the object comes to be forbidden."""

    def attempt():
        response = api.try_create(thing, dryRun="All")
        return response.status == 403 and response.message

    return wait_until(attempt)


def resources(requests=None, limits=None):
    return {"resources": {"requests": requests, "limits": limits}}


def claim(size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], **resources({"storage": size}), **spec}
    return obj("v1", "PersistentVolumeClaim", "data", spec=spec)


def limit_range(**item):
    return obj("v1", "LimitRange", "limits", spec={"limits": [item]})


def test_nothing_is_made_in_a_missing_namespace(api):
    response = api.but(namespace="nowhere").try_create(obj("v1", "ConfigMap", "a"))
    assert (response.status, response.message) == (404, 'namespaces "nowhere" not found')


def test_nothing_new_enters_a_terminating_namespace(api, namespace):
    holder = api.create(obj("v1", "ConfigMap", "holder", {"finalizers": ["example.com/hold"]}))
    api.delete(f"namespaces/{namespace}")
    assert refusal(api, obj("v1", "Secret", "a")) == (
        f'secrets "a" is forbidden: unable to create new content in namespace {namespace} because it is being terminated'
    )
    causes = api.try_create(obj("v1", "Secret", "a")).json["details"]["causes"]
    assert [cause["reason"] for cause in causes] == ["NamespaceTerminating"]
    api.patch(holder, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("name", ["default", "kube-system", "kube-public"])
def test_the_system_namespaces_cannot_be_deleted(api, name):
    response = api.request("DELETE", f"namespaces/{name}", dryRun="All")
    assert response.message == f'namespaces "{name}" is forbidden: this namespace may not be deleted'


def test_a_limit_range_gives_a_container_memory_and_says_so(api):
    api.create(limit_range(type="Container", default={"memory": "512Mi"}, defaultRequest={"memory": "256Mi"}))
    wanted = pod(container={"name": "pd"})
    wait_until(lambda: admitted(api, wanted)["metadata"]["annotations"])
    made = api.create(wanted)
    assert made["spec"]["containers"][0]["resources"] == {
        "limits": {"memory": "512Mi"},
        "requests": {"memory": "256Mi"},
    }
    assert made["status"]["qosClass"] == "Burstable"
    assert made["metadata"]["annotations"]["kubernetes.io/limit-ranger"] == (
        "LimitRanger plugin set: memory request for container pd; memory limit for container pd"
    )


def test_a_limit_range_leaves_stated_resources_and_covers_init_containers(api):
    api.create(limit_range(type="Container", default={"cpu": "1", "memory": "1Gi"}))
    wanted = pod(container=resources({"cpu": "100m"}), initContainers=[{"name": "setup", "image": "busybox"}])
    assert wait_until(lambda: admitted(api, wanted)["metadata"]["annotations"]["kubernetes.io/limit-ranger"]) == (
        "LimitRanger plugin set: memory request for container main; cpu, memory limit for container main; "
        "cpu, memory request for init container setup; cpu, memory limit for init container setup"
    )


@pytest.mark.parametrize(
    ("item", "thing", "message"),
    [
        (
            {"type": "Container", "max": {"cpu": "1"}},
            pod(container=resources(limits={"cpu": "2"})),
            "maximum cpu usage per Container is 1, but limit is 2",
        ),
        (
            {"type": "Pod", "min": {"memory": "1Gi"}, "max": {"cpu": "1"}},
            pod(),
            "[minimum memory usage per Pod is 1Gi.  No request is specified, "
            "maximum cpu usage per Pod is 1.  No limit is specified]",
        ),
        (
            {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
            pod(container=resources({"cpu": "100m"}, {"cpu": "250m"})),
            "cpu max limit to request ratio per Container is 2, but provided ratio is 2.500000",
        ),
        (
            {"type": "PersistentVolumeClaim", "max": {"storage": "500Mi"}},
            claim(),
            "maximum storage usage per PersistentVolumeClaim is 500Mi, but request is 1Gi",
        ),
    ],
)
def test_a_limit_range_bounds_what_is_asked_for(api, item, thing, message):
    api.create(limit_range(**item))
    assert refusal(api, thing).partition("is forbidden: ")[2] == message


def test_a_pod_gets_an_account_a_token_a_priority_and_tolerations(api):
    spec = api.create(pod())["spec"]
    (volume,) = spec["volumes"]
    assert spec["serviceAccountName"] == spec["serviceAccount"] == "default"
    assert spec["containers"][0]["volumeMounts"] == [
        {"name": volume["name"], "readOnly": True, "mountPath": TOKEN_PATH}
    ]
    assert [next(iter(s)) for s in volume["projected"]["sources"]] == [
        "serviceAccountToken",
        "configMap",
        "downwardAPI",
    ]
    assert (spec["priority"], spec["preemptionPolicy"]) == (0, "PreemptLowerPriority")
    assert [(t["key"], t["tolerationSeconds"]) for t in spec["tolerations"]] == [
        ("node.kubernetes.io/not-ready", 300),
        ("node.kubernetes.io/unreachable", 300),
    ]
    assert admitted(api, pod("other", tolerations=[{"operator": "Exists"}]))["spec"]["tolerations"] == [
        {"operator": "Exists"}
    ]


def test_an_account_lends_its_pull_secrets_and_can_withhold_its_token(api):
    api.create(
        obj("v1", "ServiceAccount", "app", automountServiceAccountToken=False, imagePullSecrets=[{"name": "pull"}])
    )
    spec = admitted(api, pod(serviceAccountName="app"))["spec"]
    assert spec["imagePullSecrets"] == [{"name": "pull"}]
    assert "volumes" not in spec
    assert admitted(api, pod(serviceAccountName="app", automountServiceAccountToken=True))["spec"]["volumes"]


def test_a_pod_needs_its_account_to_exist(api, namespace):
    assert refusal(api, pod(serviceAccountName="ghost")) == (
        f'pods "test" is forbidden: error looking up service account {namespace}/ghost: serviceaccount "ghost" not found'
    )


def test_an_account_can_confine_its_pods_to_its_own_secrets(api):
    enforce = {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}}
    api.create(obj("v1", "ServiceAccount", "app", enforce, secrets=[{"name": "mine"}]))
    admitted(api, pod(serviceAccountName="app", container={"envFrom": [{"secretRef": {"name": "mine"}}]}))
    assert refusal(
        api, pod(serviceAccountName="app", container={"envFrom": [{"secretRef": {"name": "yours"}}]})
    ).endswith(
        'container main with envFrom referencing secret.secretName="yours" is not allowed because service account app '
        "does not reference that secret"
    )


def test_priority_comes_from_the_class_alone(api):
    name = unique("urgent")
    api.create(obj("scheduling.k8s.io/v1", "PriorityClass", name, value=1000, preemptionPolicy="Never"))
    spec = wait_until(lambda: admitted(api, pod(priorityClassName=name)))["spec"]
    assert (spec["priority"], spec["preemptionPolicy"]) == (1000, "Never")
    assert refusal(api, pod(priorityClassName="ghost")).endswith("no PriorityClass with name ghost was found")
    assert "the integer value of priority (5) must not be provided" in refusal(api, pod(priority=5))


def test_there_is_one_default_priority_class(api):
    name = unique("usual")
    api.create(obj("scheduling.k8s.io/v1", "PriorityClass", name, value=0, globalDefault=True))
    assert wait_until(lambda: admitted(api, pod())["spec"]["priorityClassName"]) == name
    assert refusal(api, obj("scheduling.k8s.io/v1", "PriorityClass", "second", value=1, globalDefault=True)).endswith(
        f"PriorityClass {name} is already marked as default. Only one default can exist"
    )
    api.delete(f"priorityclasses/{name}")
    wait_until(lambda: "priorityClassName" not in admitted(api, pod())["spec"])


def test_a_runtime_class_adds_its_overhead_and_scheduling(api):
    name, toleration = unique("sandbox"), {"key": "sandbox", "operator": "Exists"}
    scheduling = {"nodeSelector": {"kind": "safe"}, "tolerations": [toleration]}
    api.create(
        obj(
            "node.k8s.io/v1",
            "RuntimeClass",
            name,
            handler="runc",
            overhead={"podFixed": {"cpu": "10m"}},
            scheduling=scheduling,
        )
    )
    spec = admitted(
        api, pod(runtimeClassName=name, tolerations=[{"key": "sandbox", "operator": "Equal", "value": "a"}])
    )["spec"]
    assert (spec["overhead"], spec["nodeSelector"]) == ({"cpu": "10m"}, {"kind": "safe"})
    assert [t for t in spec["tolerations"] if t["key"] == "sandbox"] == [toleration]
    assert refusal(api, pod(runtimeClassName=name, nodeSelector={"kind": "fast"})).endswith(
        "conflict: runtimeClass.scheduling.nodeSelector[kind] = safe; pod.spec.nodeSelector[kind] = fast"
    )
    assert refusal(api, pod(runtimeClassName="ghost")).endswith('pod rejected: RuntimeClass "ghost" not found')
    assert refusal(api, pod(overhead={"cpu": "1"})).endswith("without corresponding RuntimeClass defined Overhead")


def test_a_claim_gets_the_newest_default_class_and_is_protected(api):
    name, default = unique("a"), {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    api.create(obj("storage.k8s.io/v1", "StorageClass", name, default, provisioner="example.com/none"))
    wait_until(lambda: admitted(api, claim())["spec"]["storageClassName"] == name)
    unclassed = admitted(api, claim(storageClassName=""))
    assert unclassed["spec"]["storageClassName"] == ""
    assert unclassed["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]


def test_an_ingress_gets_the_default_class(api):
    name, default = unique("edge"), {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    api.create(obj("networking.k8s.io/v1", "IngressClass", name, default, spec={"controller": "example.com/edge"}))
    ingress = obj("networking.k8s.io/v1", "Ingress", "a", spec={"rules": [{"host": "example.com"}]})
    assert wait_until(lambda: admitted(api, ingress)["spec"]["ingressClassName"]) == name


def test_a_claim_grows_only_if_its_class_allows(api):
    name = unique("disk")
    api.create(obj("storage.k8s.io/v1", "StorageClass", name, provisioner="example.com/none"))
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    api.create(obj("v1", "PersistentVolume", name, spec={**volume, "storageClassName": name}))
    made = api.create(claim(storageClassName=name))
    wait_until(lambda: api.get(made)["status"]["phase"] == "Bound")
    grow = {"spec": resources({"storage": "2Gi"})}
    response = api.request("PATCH", made, grow, "application/merge-patch+json")
    assert response.message.endswith("the storageclass that provisions the pvc must support resize")
    api.patch(f"storageclasses/{name}", {"allowVolumeExpansion": True})
    wait_until(lambda: api.patch(made, grow))


def test_a_new_node_is_tainted_as_not_ready(api):
    taints = admitted(api, obj("v1", "Node", unique("node")))["spec"]["taints"]
    assert taints == [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]


def signing_request(certificate, subject, signer):
    pem = run("openssl", "req", "-new", "-key", certificate.key, "-subj", subject).stdout
    spec = {"request": base64.b64encode(pem.encode()).decode(), "signerName": signer, "usages": ["client auth"]}
    return obj("certificates.k8s.io/v1", "CertificateSigningRequest", unique("csr"), spec=spec)


def test_nobody_may_request_a_certificate_for_the_masters_group(api, certificate):
    request = signing_request(certificate, "/O=staff/O=system:masters/CN=me", "kubernetes.io/kube-apiserver-client")
    assert refusal(api, request).endswith("signer with system:masters group is not allowed")


@pytest.mark.parametrize(
    ("subresource", "verb", "condition"), [("approval", "approve", "Approved"), ("status", "sign", "Failed")]
)
def test_deciding_a_certificate_request_takes_a_right_to_its_signer(api, certificate, subresource, verb, condition):
    user, rbac = unique("clerk"), "rbac.authorization.k8s.io/v1"
    rules = [
        {
            "apiGroups": ["certificates.k8s.io"],
            "resources": [f"certificatesigningrequests/{subresource}"],
            "verbs": ["update"],
        }
    ]
    role = api.create(obj(rbac, "ClusterRole", user, rules=rules))
    api.create(
        obj(
            rbac,
            "ClusterRoleBinding",
            user,
            roleRef={"kind": "ClusterRole", "name": user},
            subjects=[{"kind": "User", "name": user}],
        )
    )
    request = api.create(signing_request(certificate, "/CN=me", "example.com/signer"))
    request["status"] = {"conditions": [{"type": condition, "status": "True"}]}

    def decide():
        return api.impersonating(user).request("PUT", f"{api.path(request)}/{subresource}", request)

    wait_until(
        lambda: decide().message.endswith(f'user not permitted to {verb} requests with signerName "example.com/signer"')
    )
    rules.append(
        {
            "apiGroups": ["certificates.k8s.io"],
            "resources": ["signers"],
            "resourceNames": ["example.com/*"],
            "verbs": [verb],
        }
    )
    api.patch(role, {"rules": rules})
    wait_until(lambda: decide().status == 200)
