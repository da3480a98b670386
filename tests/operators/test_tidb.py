"""tidb-operator runs three PD members, which find one another through a headless Service."""

import json

import pytest

from harness import obj
from harness.operators import assert_no_alarm, eventually

PROJECTS = ["tidb-operator"]
MEMBERS = ["basic-pd-0", "basic-pd-1", "basic-pd-2"]


def ask_pd(cluster, member, path):
    return json.loads(cluster.kubectl("exec", member, "--", "wget", "-qO-", f"http://127.0.0.1:2379/pd/api/v1/{path}"))


def healthy_members(cluster, asking):
    """The names and ids of the members that one of them can reach."""
    return {member["name"]: member["member_id"] for member in ask_pd(cluster, asking, "health") if member["health"]}


@pytest.fixture(scope="module")
def tidb(cluster):
    limits = {"type": "Container", "default": {"memory": "1Gi"}, "defaultRequest": {"cpu": "50m", "memory": "64Mi"}}
    cluster.api.create(obj("v1", "LimitRange", "defaults", spec={"limits": [limits]}))
    pd = {"baseImage": "pingcap/pd", "replicas": 3, "requests": {"storage": "1Gi"}, "config": {}}
    created = cluster.api.create(
        obj("pingcap.com/v1alpha1", "TidbCluster", "basic", spec={"version": "v8.5.2", "pd": pd})
    )
    eventually(
        lambda: [m["health"] for m in cluster.api.get(created)["status"]["pd"]["members"].values()] == [True] * 3
    )
    return created


def test_three_members_form_a_quorum_through_the_headless_service(cluster, tidb):
    assert cluster.api.get("services/basic-pd-peer")["spec"]["clusterIP"] == "None"
    peers = {member["name"]: member["peer_urls"] for member in ask_pd(cluster, MEMBERS[0], "members")["members"]}
    assert peers == {name: [f"http://{name}.basic-pd-peer.default.svc:2380"] for name in MEMBERS}
    assert_no_alarm(cluster)


def test_the_limit_range_gives_them_their_resources(cluster, tidb):
    for name in MEMBERS:
        resources = cluster.api.get(f"pods/{name}")["spec"]["containers"][0]["resources"]
        assert resources == {"limits": {"memory": "1Gi"}, "requests": {"cpu": "50m", "memory": "64Mi"}}


def test_the_quorum_outlasts_the_deletion_of_its_leader(cluster, tidb):
    before = eventually(lambda: len(found := healthy_members(cluster, MEMBERS[0])) == 3 and found)
    leader = ask_pd(cluster, MEMBERS[0], "leader")["name"]
    survivor = next(name for name in MEMBERS if name != leader)
    deleted = cluster.api.delete(f"pods/{leader}")
    eventually(lambda: ask_pd(cluster, survivor, "leader")["name"] != leader)
    eventually(lambda: cluster.api.get(f"pods/{leader}")["metadata"]["uid"] != deleted["metadata"]["uid"])
    eventually(lambda: healthy_members(cluster, leader) == before)
