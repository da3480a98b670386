"""Limits, QoS classes and metrics, on whichever version of control groups the machine has."""

from pathlib import Path

import pytest

from harness import obj, wait_until
from harness.cluster import run
from harness.pods import IDLE, log, output, start
from harness.workloads import event_messages, workload

V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()


def test_a_guaranteed_container_sees_its_limits_and_cannot_raise_them(api):
    files = (
        "cpu.weight cpu.max memory.max" if V2 else "cpu/cpu.shares cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes"
    )
    script = f"cd /sys/fs/cgroup; cat {files}; echo 1G 2>/dev/null >{files.split()[-1]} || echo fixed"
    text = output(api, script, container={"resources": {"limits": {"cpu": "500m", "memory": "32Mi"}}})
    cpu = ["20", "50000 100000"] if V2 else ["512", "50000"]
    assert text.splitlines()[:3] == [*cpu, str(32 << 20)] and text.endswith("fixed\n")
    assert api.get("pods/test")["status"]["qosClass"] == "Guaranteed"


def test_a_best_effort_container_is_the_first_to_go_and_a_command_shares_its_group(api, kubectl):
    start(api)
    script = "cat /proc/1/oom_score_adj; cmp /proc/1/cgroup /proc/self/cgroup"
    assert kubectl("exec", "test", "--", "sh", "-c", script) == "1000\n"


@pytest.mark.skipif(not V2, reason="version 1 lets any group hold processes")
def test_a_command_can_enter_a_container_that_has_made_groups_of_its_own(api, kubectl):
    nest = (
        "cd /sys/fs/cgroup; mkdir init; echo 1 >init/cgroup.procs; echo +memory >cgroup.subtree_control && echo nested"
    )
    start(api, f"{nest}; {IDLE}", container={"securityContext": {"privileged": True}})
    wait_until(lambda: log(api) == "nested\n")
    assert kubectl("exec", "test", "--", "cat", "/proc/self/cgroup") == "0::/init\n"
    api.delete("pods/test")
    wait_until(lambda: not api.exists("pods/test"))


@pytest.mark.coracle_only
def test_the_autoscaler_follows_measured_use(api, kubectl):
    hoard = "dd if=/dev/zero of=/dev/shm/hoard bs=1M count=8; " + IDLE
    main = {"name": "main", "image": "busybox:local", "command": ["sh", "-c", hoard]}
    api.create(workload("Deployment", "web", {"schedulerName": "default-scheduler", "containers": [main]}))
    wait_until(lambda: int(kubectl.run("top", "pods", "--no-headers").stdout.split()[2].removesuffix("Mi")) >= 8)
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 2,
        "metrics": [
            {
                "type": "Resource",
                "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "4Mi"}},
            }
        ],
    }
    api.create(obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec))
    assert wait_until(lambda: event_messages(api, "SuccessfulRescale")) == [
        "New size: 2; reason: memory resource above target"
    ]
    assert api.get("deployments/web")["spec"]["replicas"] == 2


def test_stopping_a_cluster_removes_its_groups(new_cluster):
    cluster = new_cluster()
    start(cluster.api.but(namespace="default"), container={"resources": {"limits": {"memory": "32Mi"}}})
    (record,) = cluster.coracle.home.glob("clusters/*/cgroups")
    tops = [Path(line) for line in record.read_text().splitlines()]
    assert (tops[0] / "node-1").is_dir()
    if V2 and Path("/run/systemd/system").exists():
        assert run("systemctl", "show", "--property=Delegate", tops[0].parent.name).stdout == "Delegate=yes\n"
        tops.append(tops[0].parent)
    cluster.down()
    wait_until(lambda: not any(top.exists() for top in tops))
