"""What a container sees: its environment, names, privileges, namespaces and limits."""

import os

import pytest

from harness import condition, obj, pod
from harness.pods import container, event, finish, is_over, log, output, start, status_of, wait_for, waiting

MEMORY_LIMIT = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null; true"


def test_the_environment_comes_from_every_source_and_expands(api):
    api.create(obj("v1", "ConfigMap", "settings", data={"A": "1", "B": "2"}))
    api.create(obj("v1", "Secret", "keys", stringData={"key": "s3cret"}))
    env = [
        {"name": "X_B", "value": "$(X_A)-$(NONE)-$$(X_A)"},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
        {"name": "ABSENT", "valueFrom": {"secretKeyRef": {"name": "none", "key": "key", "optional": True}}},
        {"name": "TIER", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['example.com/tier']"}}},
        {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}}},
    ]
    fields = {
        "command": ["env", "ARGUMENT=$(KEY)"],
        "envFrom": [{"prefix": "X_", "configMapRef": {"name": "settings"}}],
        "env": env,
        "resources": {"requests": {"cpu": "25m"}},
    }
    text = output(api, "", container=fields, metadata={"labels": {"example.com/tier": "web"}})
    found = dict(line.split("=", 1) for line in text.splitlines())
    expected = {"X_A": "1", "X_B": "1-$(NONE)-$(X_A)", "ARGUMENT": "s3cret", "TIER": "web", "CPU": "25"}
    expected |= {"HOSTNAME": "test", "KUBERNETES_PORT": "tcp://10.96.0.1:443", "KUBERNETES_SERVICE_PORT_HTTPS": "443"}
    assert expected.items() <= found.items() and "ABSENT" not in found


def test_a_container_waits_for_a_missing_secret_and_starts_when_it_appears(api):
    api.create(pod(script="echo $key", restartPolicy="Never", container={"envFrom": [{"secretRef": {"name": "late"}}]}))
    assert waiting(api, "CreateContainerConfigError")["message"] == 'secret "late" not found'
    api.create(obj("v1", "Secret", "late", stringData={"key": "here"}))
    wait_for(api, is_over)
    assert log(api) == "here\n"


def test_hosts_and_the_resolver_follow_the_spec(api, namespace):
    text = output(
        api,
        "hostname; cat /etc/hosts /etc/resolv.conf",
        hostname="web",
        subdomain="group",
        hostAliases=[{"ip": "10.1.2.3", "hostnames": ["a", "b"]}],
        dnsPolicy="None",
        dnsConfig={
            "nameservers": ["10.96.0.10"],
            "searches": ["example.test"],
            "options": [{"name": "ndots", "value": "2"}],
        },
    )
    assert text.startswith("web\n# Kubernetes-managed hosts file.\n")
    assert f"\tweb.group.{namespace}.svc.cluster.local\tweb\n" in text and "10.1.2.3\ta\tb\n" in text
    assert text.endswith("search example.test\nnameserver 10.96.0.10\noptions ndots:2\n")


def test_the_restricted_security_context_holds(api):
    context = {"readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    script = """id -u; id -G; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2
        touch /tmp/x 2>/dev/null || echo read-only; unshare -U true 2>/dev/null || echo filtered; echo out >/dev/stdout"""
    ids = {"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000]}
    text = output(
        api,
        script,
        container={"securityContext": context},
        securityContext={**ids, "seccompProfile": {"type": "RuntimeDefault"}},
    )
    assert text.splitlines() == ["1000", "2000 3000 4000", "0" * 16, "1", "2", "read-only", "filtered", "out"]


def test_only_a_privileged_container_may_use_other_devices(api):
    script = "mknod /tmp/device c 1 11 && (: </tmp/device) 2>/dev/null && echo opened || echo refused"
    syslog = {"securityContext": {"capabilities": {"add": ["SYSLOG"]}}}  # so that only the device is in the way
    assert output(api, script, container=syslog) == "refused\n"
    assert output(api, script, "privileged", container={"securityContext": {"privileged": True}}) == "opened\n"


def test_run_as_non_root_stops_an_image_that_runs_as_root(api):
    api.create(pod(securityContext={"runAsNonRoot": True}))
    assert "image will run as root" in waiting(api, "CreateContainerConfigError")["message"]


def test_safe_sysctls_are_set_and_others_refused(api):
    def sysctl(name):
        return {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}

    assert output(api, "cat /proc/sys/kernel/shm_rmid_forced", **sysctl("kernel.shm_rmid_forced")) == "1\n"
    assert finish(api, "true", "unsafe", **sysctl("kernel.msgmax"))["status"]["reason"] == "SysctlForbidden"


def test_containers_share_ipc_and_on_request_processes(api):
    other = container("other", "touch /dev/shm/here; exec sleep 4321", restartPolicy="Always")
    script = "until pidof sleep >/dev/null; do usleep 10000; done; ls /dev/shm; kill $(pidof sleep); test $$ != 1"
    assert output(api, script, initContainers=[other], shareProcessNamespace=True) == "here\n"


def test_a_pod_in_the_host_namespaces_has_the_address_of_its_node(api):
    over = finish(api, "test $$ != 1", hostNetwork=True, hostPID=True, hostIPC=True)
    assert over["status"]["phase"] == "Succeeded" and over["status"]["podIP"] == over["status"]["hostIP"]


def test_a_container_over_its_memory_limit_is_oom_killed(api):
    over = finish(
        api,
        "sleep 0.2; exec dd if=/dev/zero of=/dev/null bs=100M",
        container={"resources": {"limits": {"memory": "16Mi"}}},
    )
    ended = status_of(over)["state"]["terminated"]
    assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)


def test_a_resize_takes_effect_in_place_unless_it_cannot_fit(api, kubectl):
    def resize(resources):
        patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
        api.patch("pods/test/resize", patch, "application/strategic-merge-patch+json")

    start(api, container={"resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "32Mi"}}})
    resize({"limits": {"memory": "64Mi"}})
    resized = wait_for(api, lambda p: status_of(p)["resources"]["limits"]["memory"] == "64Mi")
    assert status_of(resized)["restartCount"] == 0
    assert int(kubectl("exec", "test", "--", "sh", "-c", MEMORY_LIMIT)) == 64 << 20

    resize({"requests": {"cpu": "9999"}})
    refused = wait_for(api, lambda p: condition(p, "PodResizePending")["reason"] == "Infeasible")
    assert status_of(refused)["resources"]["requests"]["cpu"] == "10m"


@pytest.mark.coracle_only
def test_what_cannot_be_honoured_is_said_and_a_security_field_stops_the_pod(api):
    start(api, container={"resources": {"limits": {"ephemeral-storage": "1Gi"}}})
    assert "ephemeral-storage" in event(api, "NotEnforced")
    assert "hostUsers" in finish(api, "true", "isolated", hostUsers=False)["status"]["message"]


@pytest.mark.coracle_only
@pytest.mark.skipif(os.path.exists("/sys/fs/selinux/enforce"), reason="the machine has SELinux")
def test_selinux_options_only_warn_where_the_kernel_has_no_selinux(api):
    start(api, securityContext={"seLinuxOptions": {"level": "s0:c1"}})
    assert "seLinuxOptions" in event(api, "NotEnforced")
