"""Pods across `down` and `up`, and across the death of the server."""

import os
import signal
from pathlib import Path

from harness import wait_until
from harness.pods import IDLE, container, finish, is_over, is_ready, log, start, status_of, wait_for


def test_down_and_up_restarts_what_was_running_and_nothing_else(new_cluster):
    cluster = new_cluster()
    api = cluster.api.but(namespace="default")
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    init = container("init", "echo init >>/v/runs", **mount)
    start(
        api,
        f"cat /v/runs; {IDLE}",
        container=mount,
        initContainers=[init],
        volumes=[{"name": "v", "emptyDir": {}}],
        restartPolicy="OnFailure",
    )
    done = finish(api, "echo once", "done")
    cluster.down()
    cluster.up()
    assert status_of(wait_for(api, is_ready))["restartCount"] == 1
    wait_until(lambda: log(api, container="main") == "init\ninit\n")
    assert api.get("pods/done")["status"] == done["status"] and log(api, "done") == "once\n"


def test_a_new_server_adopts_containers_and_learns_of_exits_that_it_missed(new_cluster, tmp_path):
    cluster = new_cluster("--mount", f"{tmp_path}:/shared")
    api = cluster.api.but(namespace="default")
    before = start(api, container={"readinessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 10}})
    shared = {
        "volumes": [{"name": "v", "hostPath": {"path": "/shared"}}],
        "container": {"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
    }
    start(api, "until rm /v/go 2>/dev/null; do usleep 10000; done; exit 7", "brief", restartPolicy="Never", **shared)

    pid = cluster.pid
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    (tmp_path / "go").touch()
    wait_until(lambda: not (tmp_path / "go").exists())
    cluster.up()

    assert status_of(wait_for(api, is_over, "brief"))["state"]["terminated"]["exitCode"] == 7
    assert cluster.kubectl("exec", "test", "--", "echo", "alive") == "alive\n"
    assert api.get("pods/test")["status"] == before["status"]
    api.delete("pods/test")
    wait_until(lambda: not api.exists("pods/test"))
    wait_until(lambda: not list(cluster.coracle.home.glob(f"**/{before['metadata']['uid']}")))
