"""CloudNativePG's barman-cloud plugin, with certificates from cert-manager, backs up to an S3 server in a pod."""

import pytest

from harness import condition, obj
from harness.operators import Postgres, assert_no_alarm, eventually, is_ready

PROJECTS = ["cert-manager", "cloudnative-pg", "plugin-barman-cloud"]
PLUGIN = "barman-cloud.cloudnative-pg.io"
KEYS = {"AWS_ACCESS_KEY_ID": "backups", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}


@pytest.fixture(scope="module")
def store(cluster):
    """The name of an ObjectStore that leads to SeaweedFS."""
    server = {
        "name": "s3",
        "image": "chrislusf/seaweedfs:4.18",
        "args": ["server", "-s3", "-dir=/data", "-master.volumeSizeLimitMB=64", "-volume.max=100"],
        "envFrom": [{"secretRef": {"name": "s3"}}],
        "readinessProbe": {"tcpSocket": {"port": 8333}, "periodSeconds": 2},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    configuration = {
        "destinationPath": "s3://backups/",
        "endpointURL": "http://s3:8333",
        "s3Credentials": {
            "accessKeyId": {"name": "s3", "key": "AWS_ACCESS_KEY_ID"},
            "secretAccessKey": {"name": "s3", "key": "AWS_SECRET_ACCESS_KEY"},
        },
    }
    labels, volumes = {"app": "s3"}, [{"name": "data", "emptyDir": {}}]
    for thing in (
        obj("v1", "Secret", "s3", stringData=KEYS),
        obj("v1", "Pod", "s3", {"labels": labels}, spec={"containers": [server], "volumes": volumes}),
        obj("v1", "Service", "s3", spec={"selector": labels, "ports": [{"port": 8333}]}),
        obj("barmancloud.cnpg.io/v1", "ObjectStore", "s3", spec={"configuration": configuration}),
    ):
        cluster.api.create(thing)
    eventually(lambda: is_ready(cluster.api.get("pods/s3")))
    return "s3"


@pytest.fixture(scope="module")
def origin(cluster, store):
    plugin = {"name": PLUGIN, "isWALArchiver": True, "parameters": {"barmanObjectName": store}}
    pg = Postgres(cluster, "origin", instances=2, plugins=[plugin])
    pg.wait()
    return pg


def test_cert_manager_issues_the_plugins_certificates(cluster):
    system = cluster.api.but(namespace="cnpg-system")
    certificates = system.list("Certificate")
    assert [is_ready(certificate) for certificate in certificates] == [True, True]
    for certificate in certificates:
        assert system.get(f"secrets/{certificate['spec']['secretName']}")["data"]["tls.crt"]


def test_each_instance_has_a_running_native_sidecar(origin):
    pods = origin.instances().values()
    assert len(pods) == 2
    for pod in pods:
        declared, status = pod["spec"]["initContainers"][-1], pod["status"]["initContainerStatuses"][-1]
        assert (declared["name"], declared["restartPolicy"]) == ("plugin-barman-cloud", "Always")
        assert status["started"] and "running" in status["state"]


def test_a_new_cluster_is_recovered_from_a_base_backup_and_later_wal(cluster, store, origin):
    eventually(lambda: condition(cluster.api.get(origin.path), "ContinuousArchiving")["status"] == "True")
    origin.fill("in_backup")
    spec = {"cluster": {"name": "origin"}, "method": "plugin", "pluginConfiguration": {"name": PLUGIN}}
    backup = cluster.api.create(obj("postgresql.cnpg.io/v1", "Backup", "base", spec=spec | {"target": "primary"}))
    eventually(lambda: cluster.api.get(backup)["status"]["phase"] in ("completed", "failed"))
    assert cluster.api.get(backup)["status"]["phase"] == "completed", cluster.api.get(backup)["status"]

    origin.fill("in_wal")
    as_superuser = ["exec", origin.primary(), "-c", "postgres", "--", "psql", "-Atc"]
    segment = cluster.kubectl(*as_superuser, "select pg_walfile_name(pg_switch_wal())").strip()
    eventually(lambda: origin.sql("select last_archived_wal from pg_stat_archiver") >= segment)

    source = {"name": PLUGIN, "parameters": {"barmanObjectName": store, "serverName": "origin"}}
    recovered = Postgres(
        cluster,
        "recovered",
        instances=1,
        bootstrap={"recovery": {"source": "origin"}},
        externalClusters=[{"name": "origin", "plugin": source}],
    )
    recovered.wait()
    recovered.assert_whole("in_backup")
    recovered.assert_whole("in_wal")
    assert_no_alarm(cluster)
