"""up, down, delete and run: what survives, and that nothing else does."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import condition, obj, pod, wait_until
from harness.cluster import run

CONTROL_PLANE = ("--nodes=0", "--offline")


def processes():
    """The parent of each live process, by pid."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


def family(server):
    """The server's keeper and all its descendants."""
    parents = processes()
    members = {parents[server]}
    while more := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= more
    return members


def own_cgroups(pids):
    """The directories of the control groups that these processes are in, and we are not."""
    ours = set(Path("/proc/self/cgroup").read_text().splitlines())
    theirs = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            theirs |= set(Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return {Path(f"/sys/fs/cgroup/{line.split(':')[1]}{line.split(':')[2]}") for line in theirs - ours}


def host_network():
    return run("ip", "-brief", "address").stdout + run("ip", "route", "show", "table", "all").stdout


def start_pod(cluster, script="sleep 3600"):
    cluster.api.create(pod("p", script))
    return ready_pod(cluster)


def ready_pod(cluster):
    wait_until(lambda: condition(cluster.api.get("pods/p"), "Ready")["status"] == "True")
    return cluster.api.get("pods/p")


def test_down_and_up_keep_objects_port_and_options(coracle):
    cluster = coracle.up(nodes=0)
    made = cluster.api.create(obj("v1", "ConfigMap", "kept"))
    [before] = coracle.list()
    members = family(cluster.pid)
    cluster.down()
    assert coracle.list() == [before | {"state": "stopped", "pid": 0}]
    assert not members & processes().keys()
    cluster.up()
    assert coracle.list() == [before | {"pid": cluster.pid}]
    assert cluster.api.get("configmaps/kept") == made
    assert "is serving" in coracle("logs", cluster.name)


def test_a_taken_port_is_an_error_only_if_it_was_asked_for(coracle):
    cluster = coracle.up(nodes=0)
    port = int(cluster.api.server.rpartition(":")[2])
    cluster.down()
    with socket.create_server(("127.0.0.1", port)):
        result = coracle.run("up", "other", *CONTROL_PLANE, "--port", port)
        assert result.returncode == 1 and "in use" in result.stderr
        cluster.up()
    assert [entry["name"] for entry in coracle.list()] == [cluster.name]
    assert "kube-system" in cluster.kubectl("get", "namespaces")


def test_two_clusters_use_the_same_addresses_and_leave_nothing(coracle, new_cluster):
    before = host_network()
    clusters = [new_cluster(), new_cluster()]
    pods = [start_pod(c, f"echo {c.name} >/var/www/index.html; httpd -f -h /var/www") for c in clusters]
    [address] = {made["status"]["podIP"] for made in pods}
    for c in clusters:
        wait_until(lambda c=c: coracle("shell", c.name, "--", "busybox", "wget", "-qO-", address) == f"{c.name}\n")
    members = family(clusters[0].pid) | family(clusters[1].pid)
    cgroups = own_cgroups(members)
    assert str(coracle.home) not in Path("/proc/self/mountinfo").read_text()
    assert host_network() == before

    for c in clusters:
        coracle("delete", c.name)
    assert not members & processes().keys()
    assert not [path for path in cgroups if path.exists()]
    assert not list((coracle.home / "clusters").iterdir())


def test_down_stops_pods_gracefully_and_up_starts_them_again(new_cluster, tmp_path):
    tmp_path.chmod(0o777)
    cluster = new_cluster("--mount", f"{tmp_path}:/shared")
    script = "trap 'echo stopped >>/out/log; exit' TERM; echo started >>/out/log; sleep 3600 & wait"
    mounts = {"volumeMounts": [{"name": "out", "mountPath": "/out"}]}
    cluster.api.create(pod("p", script, container=mounts, volumes=[{"name": "out", "hostPath": {"path": "/shared"}}]))
    log = tmp_path / "log"
    wait_until(log.exists)
    cluster.down()
    assert log.read_text() == "started\nstopped\n"
    cluster.up()
    wait_until(lambda: log.read_text() == "started\nstopped\nstarted\n")


def test_containers_and_their_network_outlive_a_killed_server(coracle, new_cluster):
    cluster = new_cluster()
    before = start_pod(cluster, "echo here >/var/www/index.html; httpd -f -h /var/www")["status"]
    cluster.kubectl("label", "pod/p", "app=p")
    cluster.kubectl("expose", "pod/p", "--port=80")
    os.kill(cluster.pid, signal.SIGKILL)
    wait_until(lambda: coracle.list()[0]["state"] == "stopped")
    cluster.up()
    wait_until(lambda: coracle("shell", cluster.name, "--", "busybox", "wget", "-qO-", "http://p") == "here\n")
    after = ready_pod(cluster)["status"]
    assert (after["podIP"], after["containerStatuses"]) == (before["podIP"], before["containerStatuses"])


def test_nodes_can_be_added_and_dropped_at_a_restart(new_cluster):
    cluster = new_cluster(nodes=3)
    nodes = cluster.api.list("nodes")
    assert [condition(node, "Ready")["status"] for node in nodes] == ["True"] * 3
    assert len({node["spec"]["podCIDR"] for node in nodes}) == 3
    cluster.down()
    cluster.up("--nodes=1")
    assert [node["metadata"]["name"] for node in cluster.api.list("nodes")] == ["node-1"]


def test_a_missing_program_is_one_line_with_the_fix(coracle):
    result = coracle.run("up", "--offline", env={"PATH": "/nowhere"})
    assert result.returncode == 1
    assert "install" in result.stderr and result.stderr.count("\n") == 1
    assert coracle.list() == []


def test_run_gives_its_command_a_cluster_and_returns_its_status(coracle):
    script = f"kubectl --cache-dir={coracle.folder}/cache get serviceaccount default -o name; exit 7"
    result = coracle.run("run", *CONTROL_PLANE, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (7, "serviceaccount/default\n")
    assert coracle.run("run", *CONTROL_PLANE, "--", "no-such-program").returncode == 127
    assert not list((coracle.home / "clusters").iterdir())
    assert not coracle.kubeconfig.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_killed_run(coracle, number):
    command = [coracle.program, "run", "--offline", "--", "sh", "-c", "echo $$; exec sleep 3600"]
    with subprocess.Popen(command, env=coracle.env, stdout=subprocess.PIPE) as process:
        members = {int(process.stdout.readline())} | family(coracle.list()[0]["pid"])
        process.send_signal(number)
    assert process.returncode == (143 if number == signal.SIGTERM else -number)
    wait_until(lambda: not members & processes().keys())
    assert coracle.list() == []
    assert not list((coracle.home / "clusters").iterdir())


def test_a_foreground_cluster_stops_in_order_on_a_signal(coracle):
    command = [coracle.program, "up", "--foreground", *CONTROL_PLANE]
    with subprocess.Popen(command, env=coracle.env, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "is ready" in line)
        process.terminate()
        assert "stopping" in process.stderr.read()
    assert process.returncode == 0
    assert coracle.list()[0]["state"] == "stopped"


def test_the_next_command_recovers_from_one_that_was_killed(coracle):
    for milliseconds in 4, 8, 15, 30, 60:
        for words in ["up", "--offline"], ["delete"]:
            with subprocess.Popen([coracle.program, *words], env=coracle.env, stderr=subprocess.DEVNULL) as process:
                time.sleep(milliseconds / 1000)
                process.kill()
            coracle("up", "--offline")
        coracle("delete")
    assert not list((coracle.home / "clusters").iterdir())
    home = f"CORACLE_HOME={coracle.home}".encode()

    def survivors():
        for pid in processes():
            with contextlib.suppress(OSError):
                if home in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    yield pid

    wait_until(lambda: not list(survivors()))
