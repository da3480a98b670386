"""Installing published operators from the files that docs/operators.md lists."""

import base64
import json
import os
from pathlib import Path

import pytest

from harness import condition, obj, wait_until

PATIENCE = 600  # seconds; operators wait on their own timers, and databases start slowly

# A project's manifest is PROJECT.yaml. These are the images that it and its tests run.
IMAGES = {
    "cloudnative-pg": [
        "ghcr.io/cloudnative-pg/cloudnative-pg:1.28.4",
        "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie",
    ],
    "cert-manager": [
        f"quay.io/jetstack/cert-manager-{part}:v1.19.6" for part in ("controller", "webhook", "cainjector")
    ],
    "plugin-barman-cloud": [
        "ghcr.io/cloudnative-pg/plugin-barman-cloud:v0.11.0",
        "ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar:v0.11.0",
        "docker.io/chrislusf/seaweedfs:4.18",
    ],
    "tidb-operator": ["docker.io/pingcap/tidb-operator:v1.6.3", "docker.io/pingcap/pd:v8.5.2"],
    "verrazzano": ["ghcr.io/verrazzano/verrazzano-platform-operator:v1.7.1"],
}


def folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def manifest(coracle, project):
    """The path of a project's manifest. Skips the test unless that and the project's images are there."""
    path = folder("OPERATOR_MANIFESTS") / f"{project}.yaml"
    if not path.is_file():
        pytest.skip(f"{path} is missing")
    loaded = {image["reference"] for image in json.loads(coracle("image", "list", "-o", "json"))}
    if missing := [image for image in IMAGES[project] if image not in loaded]:
        pytest.skip(f"no archive in OPERATOR_IMAGES holds {', '.join(missing)}")
    return path


def eventually(check):
    return wait_until(check, PATIENCE)


def inspect(cluster, *args, **options):
    """Runs `coracle status` or `coracle why` on the cluster."""
    return cluster.coracle.run(*args, "--kubeconfig", cluster.kubeconfig, timeout=PATIENCE + 60, **options)


def wait_for_health(cluster):
    result = inspect(cluster, "status", "--wait", f"{PATIENCE}s")
    assert result.returncode == 0, result.stdout + result.stderr


def assert_no_alarm(cluster):
    """A healthy cluster gives `why` nothing to report, and its server has had nothing to complain of."""
    wait_for_health(cluster)
    assert json.loads(inspect(cluster, "why", "-o", "json").stdout)["findings"] == []
    log = cluster.coracle("logs", cluster.name).splitlines()
    assert [line for line in log if line.split()[1] != "info"] == []


def is_ready(thing):
    return condition(thing, "Ready").get("status") == "True"


class Postgres:
    """A CloudNativePG Cluster in the default namespace."""

    def __init__(self, cluster, name, **spec):
        self.api, self.kubectl, self.name = cluster.api, cluster.kubectl, name
        wanted = obj("postgresql.cnpg.io/v1", "Cluster", name, spec={"storage": {"size": "1Gi"}, **spec})
        self.path = self.api.path(self.api.create(wanted))

    def instances(self):
        """Its pods, by name."""
        selector = f"cnpg.io/cluster={self.name},cnpg.io/podRole=instance"
        return {pod["metadata"]["name"]: pod for pod in self.api.list("pods", labelSelector=selector)}

    def primary(self):
        return self.api.get(self.path)["status"]["currentPrimary"]

    def wait(self):
        """Until the operator is content and every instance is Ready."""

        def healthy():
            now, pods = self.api.get(self.path), self.instances().values()
            assert now["status"]["phase"] == "Cluster in healthy state", now["status"]
            assert not any("deletionTimestamp" in pod["metadata"] for pod in pods)
            return len(pods) == now["spec"]["instances"] and all(map(is_ready, pods))

        eventually(healthy)

    def change(self, **spec):
        self.api.patch(self.path, {"spec": spec})

    def sql(self, statement, service="rw"):
        """Runs psql in the last instance, as the application's user, through a Service."""
        password = base64.b64decode(self.api.get(f"secrets/{self.name}-app")["data"]["password"]).decode()
        target = f"host={self.name}-{service} dbname=app user=app password={password} connect_timeout=10"
        command = ["psql", target, "--no-align", "--tuples-only", "--quiet", "--command", statement]
        return self.kubectl("exec", max(self.instances()), "-c", "postgres", "--", *command).strip()

    def fill(self, table):
        self.sql(f"create table {table} as select n, md5(n::text) from generate_series(1, 1000) n")

    def assert_whole(self, table, service="rw"):
        """Every row that fill() wrote is read back, once the Service answers."""
        query = f"select count(distinct n) from {table} where md5 = md5(n::text)"
        eventually(lambda: self.sql(query, service) == "1000")
