"""Workloads, and nodes that exist only in the API, for testing controllers without containers."""

from harness.objects import condition, obj, pod, unique
from harness.wait import wait_until

SIMULATED = "test/simulated"


def template(app, version="1", **spec):
    """A template for pods that go at once when deleted, since no kubelet will confirm it."""
    spec = pod(container={"env": [{"name": "V", "value": version}]}, terminationGracePeriodSeconds=0, **spec)["spec"]
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def workload(kind, name, pod_spec=None, **spec):
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, **UNSCHEDULED | (pod_spec or {})),
        **spec,
    }
    return obj("apps/v1", kind, name, spec=spec)


# Pods that no scheduler takes keep the status that a test gives them.
UNSCHEDULED = {"schedulerName": "nobody"}


def on_simulated_nodes(api, **spec):
    """The part of a pod's spec that confines it to this test's simulated nodes."""
    return {"schedulerName": "default-scheduler", "nodeSelector": {SIMULATED: api.namespace},
            "tolerations": [{"key": SIMULATED, "operator": "Exists"}], **spec}  # fmt: skip


def add_node(api, cpu="1", **labels):
    """A Ready node that only this test's pods tolerate. Returns its name."""
    name, room = unique("node"), {"cpu": cpu, "memory": "1Gi", "pods": "110"}
    labels |= {SIMULATED: api.namespace, "kubernetes.io/hostname": name}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    taints = [{"key": SIMULATED, "effect": "NoSchedule"}]
    api.create(obj("v1", "Node", name, {"labels": labels}, spec={"taints": taints}, status=status))
    wait_until(lambda: api.get(f"nodes/{name}")["spec"]["taints"] == taints)
    return name


def pods_of(api, count, selector=""):
    """Waits until exactly this many pods are not being deleted, and returns them."""

    def check():
        pods = [p for p in api.list("pods", labelSelector=selector) if "deletionTimestamp" not in p["metadata"]]
        assert len(pods) == count
        return [pods]

    return wait_until(check)[0]


def names(things):
    return sorted(thing["metadata"]["name"] for thing in things)


def report(api, name, phase="Running", ready=True, **status):
    """Writes a pod's status, as its node would."""
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": "2020-01-01T00:00:00Z"}]
    api.request("PATCH", f"pods/{name}/status", {"status": {"phase": phase, "conditions": conditions, **status}},
                "application/merge-patch+json")  # fmt: skip


def ready_all(api):
    for each in api.list("pods"):
        if condition(each, "Ready").get("status") != "True":
            report(api, each["metadata"]["name"])


def event_messages(api, reason):
    return [event["message"] for event in api.list("events", fieldSelector=f"reason={reason}")]
