"""The work that is measured. Each workload gets a new cluster, and returns figures by the name of their row."""

import json
import statistics
import time
from collections.abc import Callable, Iterator

from bench.client import Failure, Json, now
from bench.clusters import Cluster
from bench.load import drive, rate
from bench.processes import TICK, cpu_seconds, memory_mib

NAMESPACE = "/api/v1/namespaces/default"
PODS, MAPS = NAMESPACE + "/pods", NAMESPACE + "/configmaps"
MERGE, APPLY = "application/merge-patch+json", "application/apply-patch+yaml"

Figures = dict[str, float]


class Bench:
    def __init__(self, cluster: Cluster, scale: float) -> None:
        self.cluster, self.api, self.scale = cluster, cluster.api, scale

    def count(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def cpu(self) -> float:
        return cpu_seconds(self.cluster.pids)

    def memory(self) -> float:
        return memory_mib(self.cluster.pids)

    def fill(self, path: str, objects: list[Json]) -> None:
        drive(self.api, [self.api.render("POST", path, thing) for thing in objects])

    def rate(self, count: int, request: Callable[[int], bytes]) -> float:
        """Sends request(0), request(1), ... for up to 5 s, with a token: wrk cannot present a certificate."""
        binding = {
            "metadata": {"name": "bench"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "default"}],
        }
        self.api.call("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings", binding)
        self.api.token = self.api.call("POST", NAMESPACE + "/serviceaccounts/default/token", {"spec": {}})["status"][
            "token"
        ]
        return rate(self.api, [request(i) for i in range(self.count(count))], seconds=5)


WORKLOADS: dict[str, Callable[[Bench], Figures]] = {}


def workload(function: Callable[[Bench], Figures]) -> Callable[[Bench], Figures]:
    WORKLOADS[function.__name__.replace("_", "-")] = function
    return function


def config_map(name: str, value: int = 0) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {"n": str(value), "text": "x" * 200},
    }


def pod(name: str, runs: bool = False) -> Json:
    spec: Json = {"containers": [{"name": "main", "image": "busybox:local", "command": ["sleep", "3600"]}]}
    if not runs:
        spec["schedulerName"] = "nobody"
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "bench"}}, "spec": spec}


def timed(action: Callable[[], object]) -> float:
    start = now()
    action()
    return now() - start


def time_to_ready(b: Bench, events: Iterator[bytes], names: set[str]) -> float:
    start = now()
    b.fill(PODS, [pod(name, runs=True) for name in names])
    while names:
        thing = json.loads(next(events))["object"]
        if any((c["type"], c["status"]) == ("Ready", "True") for c in thing["status"].get("conditions", [])):
            names.discard(thing["metadata"]["name"])
    return now() - start


@workload
def first_pod(b: Bench) -> Figures:
    return {"first-pod": 1000 * (b.cluster.start_seconds + time_to_ready(b, b.api.watch(PODS).events(), {"first"}))}


@workload
def idle(b: Bench) -> Figures:
    time.sleep(b.count(10))  # for start-up to be over
    seconds, before = b.count(30), b.cpu()
    time.sleep(seconds)
    used = max(b.cpu() - before, TICK)  # the kernel cannot show less
    return {"idle-memory": b.memory(), "idle-cpu": 100 * used / seconds}


@workload
def create(b: Bench) -> Figures:
    return {"create": b.rate(50_000, lambda i: b.api.render("POST", MAPS, config_map(f"m{i}")))}


@workload
def create_pod(b: Bench) -> Figures:
    return {"create-pod": b.rate(20_000, lambda i: b.api.render("POST", PODS, pod(f"p{i}")))}


@workload
def create_custom(b: Bench) -> Figures:
    fields = {
        "size": {"type": "integer", "minimum": 0},
        "text": {"type": "string"},
        "mode": {"type": "string", "default": "auto"},
    }
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [version],
    }
    b.api.call(
        "POST",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        {"metadata": {"name": "widgets.example.com"}, "spec": spec},
    )
    time.sleep(6)  # upstream holds back creates while a definition is under 5 s old

    def request(i: int) -> bytes:
        widget = {
            "apiVersion": "example.com/v1",
            "kind": "Widget",
            "metadata": {"name": f"w{i}"},
            "spec": {"size": 1, "text": "x" * 200},
        }
        return b.api.render("POST", "/apis/example.com/v1/namespaces/default/widgets", widget)

    return {"create-custom": b.rate(50_000, request)}


def change(b: Bench, i: int) -> bytes:
    return b.api.render("PATCH", f"{MAPS}/m{i % 100}", {"data": {"n": str(i + 1)}}, MERGE)


@workload
def patch(b: Bench) -> Figures:
    b.fill(MAPS, [config_map(f"m{i}") for i in range(100)])
    return {"patch": b.rate(50_000, lambda i: change(b, i))}


@workload
def apply(b: Bench) -> Figures:
    def request(i: int) -> bytes:
        return b.api.render("PATCH", f"{MAPS}/m{i % 100}?fieldManager=bench", config_map(f"m{i % 100}", i), APPLY)

    drive(b.api, [request(i) for i in range(100)])
    return {"apply": b.rate(50_000, lambda i: request(i + 100))}


@workload
def get(b: Bench) -> Figures:
    b.fill(PODS, [pod(f"p{i}") for i in range(100)])
    return {"get": b.rate(100_000, lambda i: b.api.render("GET", f"{PODS}/p{i % 100}"))}


@workload
def list_pods(b: Bench) -> Figures:
    count, request = b.count(5000), b.api.render("GET", PODS)
    b.fill(PODS, [pod(f"p{i}") for i in range(count)])
    holding = b.memory()
    seconds = statistics.median(timed(lambda: b.api.exchange(request)) for _ in range(5))
    if len(b.api.call("GET", PODS)["items"]) != count:
        raise Failure(f"the list does not have {count} pods")
    return {"holding": holding, "list": 1000 * seconds}


@workload
def watch(b: Bench) -> Figures:
    b.fill(MAPS, [config_map(f"m{i}") for i in range(100)])
    watchers, requests = [b.api.watch(MAPS) for _ in range(100)], [change(b, i) for i in range(b.count(3000))]
    before = b.cpu()
    drive(b.api, requests, watchers)
    return {"watch": 1e6 * max(b.cpu() - before, TICK) / (len(watchers) * len(requests))}


@workload
def deployment(b: Bench) -> Figures:
    count, labels, events = b.count(1000), {"app": "bench"}, b.api.watch(PODS).events()
    template = {"metadata": {"labels": labels}, "spec": pod("")["spec"]}
    spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
    start = now()
    b.api.call("POST", "/apis/apps/v1/namespaces/default/deployments", {"metadata": {"name": "many"}, "spec": spec})
    while count:
        count -= b'"ADDED"' in next(events)
    return {"deployment": 1000 * (now() - start)}


@workload
def pod_ready(b: Bench) -> Figures:
    events, count, samples = b.api.watch(PODS).events(), b.count(10), []
    for i in range(count):
        time.sleep(i / count)  # keeps the creates out of step with a polling loop
        samples.append(time_to_ready(b, events, {f"p{i}"}))
    return {"pod-ready": 1000 * statistics.median(samples)}


@workload
def pods_ready(b: Bench) -> Figures:
    count, before = b.count(50), b.memory()
    seconds = time_to_ready(b, b.api.watch(PODS).events(), {f"p{i}" for i in range(count)})
    return {"pods-ready": 1000 * seconds, "pod-memory": (b.memory() - before) / count}
