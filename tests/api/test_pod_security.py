"""Pod Security admission."""

import pytest

from harness import MERGE, obj, pod, wait_until

HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
PRIVILEGED = {"securityContext": {"privileged": True}}


def label(api, **modes):
    labels = {"pod-security.kubernetes.io/" + mode.replace("_", "-"): value for mode, value in modes.items()}
    return api.request("PATCH", f"namespaces/{api.namespace}", {"metadata": {"labels": labels}}, MERGE)


def refusal(api, thing):
    return wait_until(lambda: api.try_create(thing, dryRun="All").message).partition("is forbidden: ")[2]


def test_baseline_names_everything_that_a_pod_does_wrong(api):
    label(api, enforce="baseline")
    context = {
        "privileged": True,
        "capabilities": {"add": ["SYS_ADMIN", "CHOWN", "NET_ADMIN"]},
        "seLinuxOptions": {"type": "spc_t", "user": "me"},
        "appArmorProfile": {"type": "Unconfined"},
    }
    container = {
        "securityContext": context,
        "ports": [{"containerPort": 80, "hostPort": 80}],
        "livenessProbe": {"tcpSocket": {"host": "example.com", "port": 80}},
    }
    own = {"seccompProfile": {"type": "Unconfined"}, "sysctls": [{"name": "kernel.msgmax", "value": "1"}]}
    wrong = pod(
        container=container, hostPID=True, securityContext=own, volumes=[{"name": "v", "hostPath": {"path": "/"}}]
    )
    assert refusal(api, wrong) == (
        'violates PodSecurity "baseline:latest": '
        'forbidden AppArmor profile (container "main" must not set AppArmor profile type to "Unconfined"), '
        'non-default capabilities (container "main" must not include "NET_ADMIN", "SYS_ADMIN" in securityContext.capabilities.add), '
        'host namespaces (hostPID=true), hostPath volumes (volume "v"), hostPort (container "main" uses hostPort 80), '
        'probe or lifecycle host (container "main" uses probe or lifecycle host "example.com"), '
        'privileged (container "main" must not set securityContext.privileged=true), '
        'seLinuxOptions (container "main" set forbidden securityContext.seLinuxOptions: type "spc_t"; user may not be set), '
        'seccompProfile (pod must not set securityContext.seccompProfile.type to "Unconfined"), '
        "forbidden sysctls (kernel.msgmax)"
    )
    api.create(pod())


def test_restricted_demands_a_hardened_pod(api):
    label(api, enforce="restricted")
    plain = pod(
        initContainers=[{"name": "setup", "image": "busybox"}],
        securityContext={"runAsUser": 0},
        volumes=[{"name": "v", "nfs": {"server": "example.com", "path": "/"}}],
    )
    assert refusal(api, plain) == (
        'violates PodSecurity "restricted:latest": '
        'allowPrivilegeEscalation != false (containers "setup", "main" must set securityContext.allowPrivilegeEscalation=false), '
        'unrestricted capabilities (containers "setup", "main" must set securityContext.capabilities.drop=["ALL"]), '
        'restricted volume types (volume "v" uses restricted volume type "nfs"), '
        'runAsNonRoot != true (pod or containers "setup", "main" must set securityContext.runAsNonRoot=true), '
        "runAsUser=0 (pod must not set runAsUser=0), "
        'seccompProfile (pod or containers "setup", "main" must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")'
    )
    assert api.try_create(pod(container={"securityContext": HARDENED})).status == 201


def test_a_pinned_version_leaves_out_later_checks(api):
    label(api, enforce="restricted", enforce_version="v1.22")
    assert refusal(api, pod()).startswith('violates PodSecurity "restricted:v1.22"')
    api.create(pod(container={"securityContext": {**HARDENED, "runAsUser": 0}}))


@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_a_template_is_only_warned_about(api, mode):
    label(api, **{mode: "baseline"})
    template = obj("v1", "PodTemplate", "t", template={"spec": pod(container=PRIVILEGED)["spec"]})
    assert wait_until(lambda: api.try_create(template, dryRun="All").warnings) == [
        'would violate PodSecurity "baseline:latest": privileged (container "main" must not set securityContext.privileged=true)'
    ]
    api.create(template)


def test_older_pods_are_reported_and_can_be_labelled_but_not_changed(api):
    for name in "abc":
        api.create(pod(name, container=PRIVILEGED, schedulerName="nobody"))
    assert label(api, enforce="baseline").warnings == [
        f'existing pods in namespace "{api.namespace}" violate the new PodSecurity enforce level "baseline:latest"',
        "a (and 2 other pods): privileged",
    ]
    refusal(api, pod(container=PRIVILEGED))
    api.patch("pods/a", {"metadata": {"labels": {"old": "yes"}}})
    change = [{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]
    assert api.request("PATCH", "pods/a", change, "application/json-patch+json").status == 403


def test_a_misspelt_label_is_refused(api):
    assert label(api, enforce="strict", warn_version="1.30").message == (
        f'Namespace "{api.namespace}" is invalid: ['
        'metadata.labels[pod-security.kubernetes.io/enforce]: Invalid value: "strict": must be one of privileged, baseline, restricted, '
        'metadata.labels[pod-security.kubernetes.io/warn-version]: Invalid value: "1.30": must be "latest" or "v1.x"]'
    )
