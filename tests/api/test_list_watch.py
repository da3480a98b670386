"""Lists, watches and discovery: what informers stand on."""

import pytest

from harness import obj, pod

TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}


def secret(name, **labels):
    made = obj("v1", "Secret", name)
    made["metadata"]["labels"] = labels
    return made


def names(items):
    return [item["metadata"]["name"] for item in items]


def take(events, count):
    return [
        (event["type"], event["object"]["metadata"].get("name")) for _, event in zip(range(count), events, strict=False)
    ]


def test_a_name_can_be_sought_in_all_namespaces(api):
    api.create(secret(api.namespace))
    found = api.get("/api/v1/secrets", fieldSelector=f"metadata.name={api.namespace}")["items"]
    assert [item["metadata"]["namespace"] for item in found] == [api.namespace]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"labelSelector": "tier=web"}, "a"),
        ({"labelSelector": "tier!=web"}, "bc"),
        ({"labelSelector": "tier in (web, db), n"}, "ab"),
        ({"labelSelector": "!tier"}, "c"),
        ({"labelSelector": "n>1"}, "b"),
        ({"labelSelector": "tier="}, ""),
        ({"fieldSelector": "metadata.name=b"}, "b"),
        ({"fieldSelector": "metadata.name!=b,type==Opaque"}, "ac"),
        ({"fieldSelector": "metadata.name=a,metadata.name=b"}, ""),
    ],
)
def test_selectors_choose_objects(api, query, expected):
    for made in secret("a", tier="web", n="1"), secret("b", tier="db", n="2"), secret("c"):
        api.create(made)
    assert "".join(names(api.list("secrets", **query))) == expected


def test_pages_come_from_one_revision(api):
    for name in "bcde":
        api.create(secret(name))
    first = api.get("secrets", limit=2)
    api.delete("secrets/d")
    api.create(secret("f"))
    second = api.get("secrets", limit=2, **{"continue": first["metadata"]["continue"]})
    assert (names(first["items"]), first["metadata"]["remainingItemCount"]) == (["b", "c"], 2)
    assert names(second["items"]) == ["d", "e"]
    assert second["metadata"] == {"resourceVersion": first["metadata"]["resourceVersion"]}
    exact = api.list("secrets", resourceVersion=first["metadata"]["resourceVersion"], resourceVersionMatch="Exact")
    assert names(exact) == list("bcde")


def test_a_long_list_arrives_whole(api):
    for i in range(12):
        api.create(obj("v1", "Secret", f"s{i:02}", stringData={"k": "x" * 100_000}))
    assert names(api.list("secrets")) == [f"s{i:02}" for i in range(12)]


def test_a_watch_resumes_where_it_left_off(api):
    start = api.create(secret("a"))["metadata"]["resourceVersion"]
    api.patch("secrets/a", {"stringData": {"k": "v"}})
    with api.watch("secrets", resourceVersion=start) as events:
        api.delete("secrets/a")
        modified, deleted = next(events), next(events)
    assert (modified["type"], deleted["type"], deleted["object"]["kind"]) == ("MODIFIED", "DELETED", "Secret")
    versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in (modified, deleted)]
    assert int(start) < versions[0] < versions[1]


def test_entering_and_leaving_a_selector_are_added_and_deleted(api):
    api.create(secret("a"))
    with api.watch("secrets", labelSelector="on") as events:
        api.patch("secrets/a", {"metadata": {"labels": {"on": "1"}}})
        api.patch("secrets/a", {"metadata": {"labels": None}})
        assert take(events, 2) == [("ADDED", "a"), ("DELETED", "a")]


@pytest.mark.coracle_only  # upstream needs a newer etcd for this than the one it is tested on
def test_a_streaming_list_ends_with_its_bookmark(api):
    version = api.create(secret("a"))["metadata"]["resourceVersion"]
    options = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}
    with api.watch("secrets", resourceVersion=version, **options) as events:
        assert take(events, 1) == [("ADDED", "a")]
        bookmark = next(events)
        api.create(secret("b"))
        assert take(events, 1) == [("ADDED", "b")]
    assert (bookmark["type"], bookmark["object"]["kind"]) == ("BOOKMARK", "Secret")
    assert bookmark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


def test_a_watch_ends_at_its_timeout(api):
    with api.watch("secrets", timeoutSeconds=1) as events:
        assert list(events) == []


def test_metadata_alone_can_be_listed_and_watched(api):
    api.create(obj("v1", "Secret", "a", stringData={"k": "v"}))
    accept = "application/json;as=PartialObjectMetadata{};v=v1;g=meta.k8s.io"
    listed = api.get("secrets", headers={"Accept": accept.format("List")})
    with api.watch("secrets", resourceVersion="0", headers={"Accept": accept.format("")}) as events:
        watched = next(events)["object"]
    assert listed["kind"] == "PartialObjectMetadataList"
    assert listed["items"] == [watched]
    assert (set(watched), watched["kind"]) == ({"apiVersion", "kind", "metadata"}, "PartialObjectMetadata")


def test_kubectl_prints_the_usual_columns(api, kubectl):
    api.create(pod("p", schedulerName="nobody"))
    header, row = (line.split() for line in kubectl("get", "pods").splitlines())
    assert (header, row[:4]) == (["NAME", "READY", "STATUS", "RESTARTS", "AGE"], ["p", "0/1", "Pending", "0"])
    assert api.get("pods/p", headers=TABLE, includeObject="Object")["rows"][0]["object"]["kind"] == "Pod"


def test_both_forms_of_discovery_agree(api):
    accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
    (apps,) = (g for g in api.get("/apis", headers={"Accept": accept})["items"] if g["metadata"]["name"] == "apps")
    aggregated = set()
    for resource in apps["versions"][0]["resources"]:
        aggregated.add(resource["resource"])
        aggregated |= {f"{resource['resource']}/{part['subresource']}" for part in resource.get("subresources", [])}
    assert aggregated == {resource["name"] for resource in api.get("/apis/apps/v1")["resources"]}
    assert "deployments/scale" in aggregated


@pytest.mark.parametrize("path", ["/healthz", "/livez", "/readyz"])
def test_health_needs_no_credentials(cluster, path):
    assert cluster.api.anonymous().request("GET", path).body == b"ok"


def test_history_does_not_outlive_a_restart(coracle):
    cluster = coracle.up(nodes=0)
    version = cluster.api.create(secret("a"))["metadata"]["resourceVersion"]
    cluster.api.create(secret("b"))
    token = cluster.api.get("secrets", limit=1)["metadata"]["continue"]
    coracle("down", cluster.name)
    api = coracle.up(name=cluster.name, nodes=0).api
    with api.watch("secrets", resourceVersion=version) as events:
        assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]
    expired = api.request("GET", "secrets", limit=1, **{"continue": token})
    assert (expired.status, expired.json["reason"]) == (410, "Expired")
    assert names(api.list("secrets", **{"continue": expired.json["metadata"]["continue"]})) == ["b"]


@pytest.mark.coracle_only
def test_a_watcher_that_stops_reading_holds_up_nobody(api):
    api.create(secret("a"))
    with api.watch("secrets") as stalled:
        for i in range(40):
            api.patch("secrets/a", {"stringData": {"k": f"{i}" * 200_000}})
        with api.watch("secrets") as events:
            api.create(secret("b"))
            assert take(events, 1) == [("ADDED", "b")]
        assert take(stalled, 41) == [("MODIFIED", "a")] * 40 + [("ADDED", "b")]
