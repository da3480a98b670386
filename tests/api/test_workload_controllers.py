"""ReplicaSets, Deployments, StatefulSets and DaemonSets, with the test standing in for the node."""

from harness import STRATEGIC, condition, obj, wait_until
from harness.workloads import (
    UNSCHEDULED,
    add_node,
    event_messages,
    names,
    on_simulated_nodes,
    pods_of,
    ready_all,
    report,
    template,
    workload,
)


def set_version(api, target, version):
    container = {"name": "main", "env": [{"name": "V", "value": version}]}
    api.patch(target, {"spec": {"template": {"spec": {"containers": [container]}}}}, STRATEGIC)


def versions(api):
    return [each["spec"]["containers"][0]["env"][0]["value"] for each in api.list("pods")]


def roll_to(api, expected):
    wait_until(lambda: ready_all(api) or versions(api) == expected)
    ready_all(api)


def sizes(api):
    return sorted(each["spec"]["replicas"] for each in api.list("replicasets"))


def test_a_replica_set_adopts_releases_and_replaces(api):
    api.create(obj("v1", "Pod", "stray", {"labels": {"app": "web"}}, spec=template("web", **UNSCHEDULED)["spec"]))
    api.create(workload("ReplicaSet", "web", replicas=2))
    wait_until(lambda: api.get("pods/stray")["metadata"]["ownerReferences"][0]["name"] == "web")
    pods_of(api, 2)
    api.patch("pods/stray", {"metadata": {"labels": {"app": "other"}}})
    wait_until(lambda: "ownerReferences" not in api.get("pods/stray")["metadata"])
    pods_of(api, 2, "app=web")


def test_scaling_down_keeps_the_ready_pod(api):
    api.create(
        obj("v1", "ReplicationController", "web", spec={"replicas": 4, "template": template("web", **UNSCHEDULED)})
    )
    keep = names(pods_of(api, 4))[1]
    report(api, keep)
    wait_until(lambda: api.get("replicationcontrollers/web")["status"]["readyReplicas"] == 1)
    api.patch("replicationcontrollers/web", {"spec": {"replicas": 1}})
    assert names(pods_of(api, 1)) == [keep]


def test_a_deployment_rolls_forward_and_back(api, kubectl):
    api.create(workload("Deployment", "web", replicas=3))
    roll_to(api, ["1"] * 3)
    set_version(api, "deployments/web", "2")
    roll_to(api, ["2"] * 3)
    assert "successfully rolled out" in kubectl("rollout", "status", "deployment/web")
    kubectl("rollout", "undo", "deployment/web")
    roll_to(api, ["1"] * 3)
    wait_until(lambda: condition(api.get("deployments/web"), "Progressing")["reason"] == "NewReplicaSetAvailable")
    metadata = api.get("deployments/web")["metadata"]
    assert (metadata["annotations"]["deployment.kubernetes.io/revision"], metadata["generation"]) == ("3", 3)
    assert sizes(api) == [0, 3]


def test_revisions_go_on_from_an_adopted_replica_set_however_high(api):
    revision = "deployment.kubernetes.io/revision"
    old = workload("ReplicaSet", "web", template=template("web", "0"), replicas=0)
    old["metadata"] |= {"labels": {"app": "web"}, "annotations": {revision: str(2**62)}}
    api.create(old)
    api.create(workload("Deployment", "web", replicas=0))
    wait_until(lambda: api.get("deployments/web")["metadata"]["annotations"][revision] == str(2**62 + 1))


def test_a_stuck_rollout_scales_in_proportion_and_times_out(api):
    strategy = {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}
    api.create(workload("Deployment", "web", replicas=10, strategy=strategy))
    roll_to(api, ["1"] * 10)
    wait_until(lambda: api.get("deployments/web")["status"]["availableReplicas"] == 10)
    set_version(api, "deployments/web", "2")
    wait_until(lambda: sizes(api) == [5, 8])
    api.patch("deployments/web", {"spec": {"replicas": 30, "progressDeadlineSeconds": 1}})
    wait_until(lambda: sizes(api) == [13, 20])
    wait_until(lambda: condition(api.get("deployments/web"), "Progressing")["reason"] == "ProgressDeadlineExceeded")


def test_recreate_waits_for_the_last_old_pod_and_trims_history(api):
    api.create(
        workload(
            "Deployment",
            "web",
            {"nodeName": add_node(api), "tolerations": [{"operator": "Exists"}]},
            strategy={"type": "Recreate"},
            revisionHistoryLimit=0,
        )
    )
    [old] = names(pods_of(api, 1))
    api.patch(f"pods/{old}", {"metadata": {"finalizers": ["test/hold"]}})
    wait_until(lambda: api.get("deployments/web")["status"]["replicas"] == 1)
    set_version(api, "deployments/web", "2")
    wait_until(lambda: "replicas" not in api.get("deployments/web")["status"])
    assert sizes(api) == [0]
    api.patch(f"pods/{old}", {"metadata": {"finalizers": None}})
    roll_to(api, ["2"])
    wait_until(lambda: sizes(api) == [1])


def test_a_stateful_set_starts_in_order_and_updates_down_to_its_partition(api, kubectl):
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
    }
    api.create(
        workload(
            "StatefulSet",
            "db",
            replicas=3,
            serviceName="db",
            volumeClaimTemplates=[claim],
            updateStrategy={"rollingUpdate": {"partition": 1}},
            persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"},
        )
    )
    assert names(pods_of(api, 1)) == ["db-0"]
    roll_to(api, ["1"] * 3)
    assert names(api.list("persistentvolumeclaims")) == ["data-db-0", "data-db-1", "data-db-2"]
    set_version(api, "statefulsets/db", "2")
    roll_to(api, ["1", "2", "2"])
    kubectl("rollout", "undo", "statefulset/db")
    roll_to(api, ["1"] * 3)
    assert sorted(each["revision"] for each in api.list("controllerrevisions")) == [2, 3]
    api.patch("statefulsets/db", {"spec": {"replicas": 1}})
    wait_until(lambda: names(api.list("persistentvolumeclaims")) == ["data-db-0"])


def test_a_daemon_set_follows_nodes_and_rolls(api, kubectl):
    nodes = [add_node(api), add_node(api)]
    api.create(workload("DaemonSet", "agent", on_simulated_nodes(api)))
    wait_until(lambda: sorted(each["spec"]["nodeName"] for each in api.list("pods")) == sorted(nodes))
    roll_to(api, ["1"] * 2)
    set_version(api, "daemonsets/agent", "2")
    roll_to(api, ["2"] * 2)
    assert "successfully rolled out" in kubectl("rollout", "status", "daemonset/agent")
    api.patch("daemonsets/agent", {"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}})
    kubectl("rollout", "undo", "daemonset/agent")
    pods_of(api, 3)
    roll_to(api, ["1"] * 2)
    api.patch(f"nodes/{nodes[0]}", {"metadata": {"labels": None}})
    assert pods_of(api, 1)[0]["spec"]["nodeName"] == nodes[1]


def test_a_budget_allows_only_what_is_spare(api):
    api.create(workload("Deployment", "web", replicas=3))
    api.create(
        obj(
            "policy/v1",
            "PodDisruptionBudget",
            "web",
            spec={"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}},
        )
    )
    roll_to(api, ["1"] * 3)
    wait_until(lambda: api.get("poddisruptionbudgets/web")["status"]["disruptionsAllowed"] == 1)
    report(api, names(api.list("pods"))[0], ready=False)
    wait_until(
        lambda: condition(api.get("poddisruptionbudgets/web"), "DisruptionAllowed")["reason"] == "InsufficientPods"
    )
    assert api.get("poddisruptionbudgets/web")["status"]["desiredHealthy"] == 2


def test_an_autoscaler_enforces_its_minimum(api):
    api.create(workload("Deployment", "web"))
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    api.create(
        obj(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            spec={"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3},
        )
    )
    pods_of(api, 2)
    wait_until(
        lambda: (
            "New size: 2; reason: Current number of replicas below Spec.MinReplicas"
            in event_messages(api, "SuccessfulRescale")
        )
    )
