"""CloudNativePG runs a three-instance PostgreSQL cluster through what happens to one in its life."""

import pytest

from harness import obj
from harness.operators import Postgres, assert_no_alarm, eventually, is_ready, wait_for_health

PROJECTS = ["cloudnative-pg"]


@pytest.fixture(scope="module")
def created(cluster):
    # A commit waits for one replica, so that a failover may not lose it.
    synchronous = {"method": "any", "number": 1}
    return Postgres(cluster, "pg", instances=3, postgresql={"synchronous": synchronous}, smartShutdownTimeout=5)


@pytest.fixture
def pg(created):
    created.wait()
    return created


def test_the_operator_holds_its_lease(cluster):
    system = cluster.api.but(namespace="cnpg-system")
    [operator] = system.list("pods")
    holder = eventually(lambda: system.list("leases")[0]["spec"]["holderIdentity"])
    assert holder.startswith(operator["metadata"]["name"])


def test_its_webhooks_default_and_refuse(cluster):
    def attempt(**spec):
        return cluster.api.try_create(obj("postgresql.cnpg.io/v1", "Cluster", "trial", spec=spec), dryRun="All")

    assert attempt(instances=1, storage={"size": "1Gi"}).checked()["spec"]["bootstrap"]["initdb"]["owner"] == "app"
    assert 'admission webhook "vcluster.cnpg.io" denied the request' in attempt(instances=1).message


def test_three_instances_run_on_claims_and_replicate(cluster, pg):
    claims = {
        claim["metadata"]["name"]: claim["status"]["phase"] for claim in cluster.api.list("PersistentVolumeClaim")
    }
    assert claims == {"pg-1": "Bound", "pg-2": "Bound", "pg-3": "Bound"}
    pg.fill("replicated")
    pg.assert_whole("replicated", "ro")
    assert (pg.sql("select pg_is_in_recovery()"), pg.sql("select pg_is_in_recovery()", "ro")) == ("f", "t")
    assert_no_alarm(cluster)


def test_a_replica_takes_over_from_a_deleted_primary_with_every_row(cluster, pg):
    pg.fill("before_failover")
    old = pg.primary()
    cluster.api.delete(f"pods/{old}")
    eventually(lambda: pg.primary() != old)
    pg.assert_whole("before_failover")
    pg.wait()
    assert old in pg.instances()
    pg.fill("after_failover")
    pg.assert_whole("after_failover", "ro")


def test_it_scales_up_and_down(cluster, pg):
    for count in 4, 3:
        cluster.kubectl("scale", "clusters.postgresql.cnpg.io/pg", f"--replicas={count}")
        pg.wait()
        assert len(pg.instances()) == count
    eventually(lambda: len(cluster.api.list("PersistentVolume")) == 3)


def test_its_volumes_grow(cluster, pg):
    pg.change(storage={"size": "2Gi"})
    claims = [f"PersistentVolumeClaim/{name}" for name in pg.instances()]
    eventually(lambda: all(cluster.api.get(claim)["status"]["capacity"]["storage"] == "2Gi" for claim in claims))


def test_a_setting_that_needs_a_restart_reaches_every_instance(cluster, pg):
    pg.fill("before_restart")
    pg.change(postgresql={"parameters": {"max_connections": "123"}})
    show = ["-c", "postgres", "--", "psql", "-Atc", "show max_connections"]
    eventually(lambda: [cluster.kubectl("exec", name, *show) for name in pg.instances()] == ["123\n"] * 3)
    pg.wait()
    pg.assert_whole("before_restart")


def test_the_data_survives_down_and_up(cluster, pg):
    pg.fill("before_down")
    cluster.down()
    cluster.up()
    wait_for_health(cluster)
    assert all(map(is_ready, pg.instances().values()))
    pg.assert_whole("before_down")
    pg.wait()
    pg.fill("after_up")
    pg.assert_whole("after_up", "ro")
    assert_no_alarm(cluster)
