"""Adding, losing and removing the nodes of one machine."""

from harness import condition, wait_until
from harness.network import fetch, service, web_pods


def node_names(cluster):
    return cluster.kubectl("get", "nodes", "-o", "name").replace("node/", "").split()


def test_a_stopped_node_is_as_dead_until_it_is_started(new_cluster, coracle):
    cluster = new_cluster("--node-grace", "2s", nodes=2)
    api = cluster.api
    brief = [
        {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}
    ]
    web_pods(api, "patient", labels={"app": "web"}, nodeName="node-1")
    web_pods(api, "hasty", nodeName="node-1", tolerations=brief)
    web_pods(api, "other", labels={"app": "web"}, nodeName="node-2")
    address = api.create(service("web", {"app": "web"}))["spec"]["clusterIP"]

    coracle("node", "stop", "node-1", cluster.name)
    assert "No route to host" in fetch(cluster.kubectl, "other", "10.240.1.1:80").pop()
    wait_until(lambda: condition(api.get("nodes/node-1"), "Ready")["status"] == "Unknown")
    wait_until(lambda: api.get("pods/hasty")["metadata"]["deletionTimestamp"])
    wait_until(lambda: fetch(cluster.kubectl, "other", "web", times=8) == {"other"})
    assert coracle("shell", cluster.name, "--", "busybox", "wget", "-qO-", address) == "other\n"
    assert condition(api.get("nodes/node-2"), "Ready")["status"] == "True"

    coracle("node", "start", "node-1", cluster.name)
    wait_until(lambda: not api.exists("pods/hasty"))
    wait_until(lambda: fetch(cluster.kubectl, "other", "web", times=8) == {"other", "patient"})


def test_added_and_removed_nodes_stay_so_after_a_restart(new_cluster, coracle):
    cluster = new_cluster()
    assert [coracle("node", "add", cluster.name) for _ in range(2)] == ["node-2\n", "node-3\n"]
    coracle("node", "remove", "node-2", cluster.name)
    cluster.down()
    cluster.up()
    assert node_names(cluster) == ["node-1", "node-3"]
    assert coracle.list()[0]["nodes"] == 2
    assert coracle("node", "add", cluster.name) == "node-2\n"
    assert web_pods(cluster.api, "a", nodeName="node-2")[0].startswith("10.244.2.")

    result = coracle.run("node", "stop", "node-9", cluster.name)
    assert (result.returncode, 'no node "node-9"' in result.stderr) == (1, True)
