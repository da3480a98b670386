"""From an empty disk to a healthy three-instance CloudNativePG cluster, on coracle and on upstream Kubernetes.

It reads cloudnative-pg.tar and postgresql.tar in OPERATOR_IMAGES, and cloudnative-pg.yaml in OPERATOR_MANIFESTS.
Both sides get the same steps. Upstream cannot pull and has no provisioner, so both are given the manifest with
imagePullPolicy: IfNotPresent, and volumes that were made beforehand.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.client import Api, Failure, Json, now
from bench.clusters import Cluster, run
from bench.compare import SIDES, amount
from bench.processes import memory_mib, program_of, pss_mib, tree

CLUSTERS = "/apis/postgresql.cnpg.io/v1/namespaces/default/clusters"
INSTANCES, TIMEOUT = 3, 900
WORKLOAD = {"manager", "manager_amd64", "manager_arm64", "postgres"}  # the operator's and the database's programs


def until(check: Callable[[], object]) -> None:
    deadline = now() + TIMEOUT
    while True:
        try:
            if check():
                return
            problem = "not yet"
        except Failure as error:
            problem = str(error)
        if now() > deadline:
            raise Failure(f"timed out: {problem}")
        time.sleep(0.1)


def make_volumes(api: Api) -> None:
    for n in range(INSTANCES):
        spec = {
            "storageClassName": "prepared",
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": f"/var/lib/prepared/{n}"},
        }
        api.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": f"v{n}"}, "spec": spec})
    paths = " ".join(f"/lib-of-node/{n}" for n in range(INSTANCES))
    container = {
        "name": "main",
        "image": "busybox:local",
        "command": ["sh", "-c", f"mkdir -m 777 {paths}"],
        "volumeMounts": [{"name": "lib", "mountPath": "/lib-of-node"}],
    }
    volume = {"name": "lib", "hostPath": {"path": "/var/lib/prepared", "type": "DirectoryOrCreate"}}
    pod = {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}
    api.call("POST", "/api/v1/namespaces/default/pods", {"metadata": {"name": "prepare"}, "spec": pod})


def measure(cluster: Cluster, images: Path, manifest: Path) -> dict[str, float]:
    start = now() - cluster.start_seconds
    figures = {"Cluster with a node, s": cluster.start_seconds}
    for name in "cloudnative-pg", "postgresql":
        cluster.load(images / f"{name}.tar")
    figures["... images loaded, s"] = now() - start

    make_volumes(Api(cluster.kubeconfig))  # a connection that sat idle during a long step may have been closed
    offline = cluster.kubeconfig.with_name("operator.yaml")
    offline.write_text(manifest.read_text().replace("imagePullPolicy: Always", "imagePullPolicy: IfNotPresent"))
    run("kubectl", "apply", "--server-side", "-f", offline, KUBECONFIG=str(cluster.kubeconfig))
    wanted: Json = {
        "apiVersion": "postgresql.cnpg.io/v1",
        "kind": "Cluster",
        "metadata": {"name": "pg"},
        "spec": {"instances": INSTANCES, "storage": {"size": "1Gi", "storageClass": "prepared"}},
    }
    api = Api(cluster.kubeconfig)
    until(lambda: api.call("POST", CLUSTERS, wanted))
    figures["... the operator's webhook admits it, s"] = now() - start

    def healthy() -> bool:
        status = api.call("GET", f"{CLUSTERS}/pg").get("status", {})
        return (status.get("phase"), status.get("readyInstances")) == ("Cluster in healthy state", INSTANCES)

    until(healthy)
    figures["... three healthy instances, s"] = now() - start

    time.sleep(10)  # for the Jobs' pods to have gone
    figures["Memory in all (PSS), MiB"] = memory_mib(cluster.pids)
    own = [pid for pid in tree(cluster.pids) if program_of(pid) not in WORKLOAD]
    figures["... without the operator and PostgreSQL, MiB"] = pss_mib(own)
    return figures


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SIDES, help="measure one side")
    options = parser.parse_args()
    images = Path(os.environ.get("OPERATOR_IMAGES", ""))
    manifest = Path(os.environ.get("OPERATOR_MANIFESTS", "")) / "cloudnative-pg.yaml"
    for path in manifest, images / "cloudnative-pg.tar", images / "postgresql.tar":
        if not path.is_file():
            parser.error(f"{path} is missing; set OPERATOR_IMAGES and OPERATOR_MANIFESTS")

    for side in [options.only] if options.only else SIDES:
        try:
            with SIDES[side]() as cluster:
                figures = measure(cluster, images, manifest)
        except (Failure, OSError) as error:
            print(f"bench: failed on {side}: {error}", file=sys.stderr)
            return True
        print(side, *(f"  {title:46}{amount(value, ''):>8}" for title, value in figures.items()), sep="\n", flush=True)
    return False


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cluster is taken down
    sys.exit(main())
