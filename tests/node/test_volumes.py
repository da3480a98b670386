"""Volumes: their content, modes and owners, live updates, and what they cannot reach."""

import pytest

from harness import obj, pod, unique, wait_until
from harness.pods import container, event, finish, is_ready, log, output, wait_for, waiting

SMALL_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def with_volume(source, **mount):
    return {
        "volumes": [{"name": "v", **source}],
        "container": {"volumeMounts": [{"name": "v", "mountPath": "/v", **mount}]},
    }


def test_a_projected_volume_has_its_sources_with_their_modes_on_tmpfs(api):
    api.create(obj("v1", "ConfigMap", "settings", data={"text": "plain"}, binaryData={"raw": "AAE="}))
    api.create(obj("v1", "Secret", "keys", stringData={"key": "s3cret", "unused": "x"}))
    sources = [
        {"configMap": {"name": "settings"}},
        {"secret": {"name": "keys", "items": [{"key": "key", "path": "deep/key", "mode": 0o400}]}},
        {"secret": {"name": "absent", "optional": True}},
        {"downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
    ]
    script = """cd /v; echo *; cat text deep/key labels; echo; xxd -p raw; stat -Lc %a text deep/key; stat -fc %T .
        touch new 2>/dev/null || echo read-only"""
    text = output(api, script, metadata={"labels": {"a": "b"}}, **with_volume({"projected": {"sources": sources}}))
    assert text.splitlines() == ["deep labels raw text", 'plains3creta="b"', "0001", "644", "400", "tmpfs", "read-only"]


@pytest.mark.coracle_only  # upstream takes up to a minute
def test_an_optional_secret_appears_and_changes_in_a_running_pod(api, kubectl):
    api.create(pod(**with_volume({"secret": {"secretName": "late", "optional": True}})))
    wait_for(api, is_ready)
    files = ("exec", "test", "--", "sh", "-c", "cd /v; grep -H . *; true")
    api.create(obj("v1", "Secret", "late", stringData={"a": "1"}))
    wait_until(lambda: kubectl(*files) == "a:1\n")
    api.patch("secrets/late", {"data": {"a": None}, "stringData": {"b": "2"}})
    wait_until(lambda: kubectl(*files) == "b:2\n")


def test_a_pod_waits_for_a_missing_config_map(api):
    api.create(pod(**with_volume({"configMap": {"name": "late"}})))
    assert event(api, "FailedMount") == 'MountVolume.SetUp failed for volume "v" : configmap "late" not found'
    api.create(obj("v1", "ConfigMap", "late"))
    wait_for(api, is_ready)


def test_the_token_in_a_pod_is_its_service_account(api, namespace):
    api.create(
        pod(
            script="cat /var/run/secrets/kubernetes.io/serviceaccount/token; echo; sleep 60",
            securityContext={"runAsUser": 7},
        )
    )
    token = wait_until(lambda: log(api)).strip()
    review = api.with_token(token).create(
        {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}}
    )
    assert review["status"]["userInfo"]["username"] == f"system:serviceaccount:{namespace}:default"


@pytest.mark.parametrize("medium", ["", "Memory"])
def test_an_empty_dir_belongs_to_the_fs_group(api, medium):
    context = {"runAsUser": 1000, "fsGroup": 3000}
    text = output(
        api,
        "touch /v/file; stat -c %g /v /v/file",
        securityContext=context,
        **with_volume({"emptyDir": {"medium": medium}}),
    )
    assert text == "3000\n3000\n"


def test_a_sub_path_is_made_and_may_use_variables(api):
    mounts = [{"name": "v", "mountPath": "/all"}, {"name": "v", "mountPath": "/part", "subPathExpr": "$(NAME)/data"}]
    fields = {"volumeMounts": mounts, "env": [{"name": "NAME", "value": "mine"}]}
    text = output(
        api, "echo hi >/part/f; cat /all/mine/data/f", container=fields, volumes=[{"name": "v", "emptyDir": {}}]
    )
    assert text == "hi\n"


@pytest.mark.parametrize("target", ["/", "../.."])
def test_a_sub_path_cannot_follow_a_link_out_of_its_volume(api, target):
    linker = container("link", f"ln -s {target} /v/out", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    api.create(pod(initContainers=[linker], **with_volume({"emptyDir": {}}, subPath="out")))
    assert "failed to prepare subPath" in waiting(api, "CreateContainerConfigError")["message"]


@pytest.mark.coracle_only
def test_the_node_has_a_name_a_hosts_file_and_a_resolver_of_its_own(api):
    text = output(api, "cd /v; cat hostname hosts resolv.conf", **with_volume({"hostPath": {"path": "/etc"}}))
    assert text.startswith("node-1\n127.0.0.1\tlocalhost\n")
    assert text.endswith("\tnode-1\nnameserver 10.96.0.10\n")


@pytest.mark.coracle_only
def test_a_host_path_is_the_nodes_own_and_links_stay_within_it(api, tmp_path):
    (tmp_path / "private").write_text("the machine's")
    link = unique("link")
    output(
        api,
        f"mkdir -p /v{tmp_path}; touch /v{tmp_path}/nodes; ln -s {tmp_path} /v/{link}",
        **with_volume({"hostPath": {"path": "/"}}),
    )
    assert output(api, "ls /v", "reader", **with_volume({"hostPath": {"path": f"/{link}"}})) == "nodes\n"
    assert [path.name for path in tmp_path.iterdir()] == ["private"]


def test_mounted_folders_show_through_host_paths_and_survive_deletion(new_cluster, tmp_path):
    (tmp_path / "rw").mkdir()
    (tmp_path / "ro").mkdir()
    cluster = new_cluster("--mount", f"{tmp_path}/rw:/data/rw", "--mount", f"{tmp_path}/ro:/data/ro:ro")
    finish(
        cluster.api.but(namespace="default"), "touch /v/rw/f /v/ro/f", **with_volume({"hostPath": {"path": "/data"}})
    )
    cluster.coracle("delete", cluster.name)
    assert list(tmp_path.glob("*/f")) == [tmp_path / "rw/f"]


@pytest.mark.coracle_only
def test_an_image_volume_is_read_only_and_an_unknown_type_is_reported(api):
    script = "test -e /v/bin/sh && ! touch /v/new 2>/dev/null"
    output(api, script, **with_volume({"image": {"reference": "busybox:local"}}))
    api.create(pod("remote", **with_volume({"nfs": {"server": "files.invalid", "path": "/"}})))
    assert event(api, "FailedMount").endswith("this node does not support nfs volumes")


@pytest.mark.coracle_only
def test_a_claim_keeps_its_data_between_pods_and_loses_it_with_the_claim(api, cluster):
    api.create(obj("v1", "PersistentVolumeClaim", "data", spec=SMALL_CLAIM))
    claim = with_volume({"persistentVolumeClaim": {"claimName": "data"}})
    output(api, "umask 077; echo kept >/v/file", "writer", **claim)
    assert output(api, "cat /v/file", "reader", securityContext={"runAsUser": 5, "fsGroup": 6}, **claim) == "kept\n"

    volume = api.get("persistentvolumeclaims/data")["spec"]["volumeName"]
    (folder,) = cluster.coracle.home.glob(f"**/volumes/{volume}")
    for target in ("pods/writer", "pods/reader", "persistentvolumeclaims/data"):
        api.delete(target)
    wait_until(lambda: not folder.exists())


@pytest.mark.coracle_only
def test_an_ephemeral_volume_gets_a_claim_that_goes_with_its_pod(api):
    output(api, "touch /v/file", **with_volume({"ephemeral": {"volumeClaimTemplate": {"spec": SMALL_CLAIM}}}))
    volume = api.get("persistentvolumeclaims/test-v")["spec"]["volumeName"]
    api.delete("pods/test")
    wait_until(lambda: not api.exists(f"persistentvolumes/{volume}"))


def test_a_volume_deleted_while_its_node_is_down_loses_its_data_unless_it_is_retained(new_cluster):
    cluster = new_cluster()
    api, volumes = cluster.api.but(namespace="default"), {}
    for name in "doomed", "kept":
        api.create(obj("v1", "PersistentVolumeClaim", name, spec=SMALL_CLAIM))
        output(api, f"touch /v/{name}.txt", name, **with_volume({"persistentVolumeClaim": {"claimName": name}}))
        api.delete(f"pods/{name}")
        volumes[name] = "persistentvolumes/" + api.get(f"persistentvolumeclaims/{name}")["spec"]["volumeName"]
    wait_until(lambda: all("coracle/volume-data" in api.get(v)["metadata"]["finalizers"] for v in volumes.values()))
    api.patch("nodes/node-1", {"metadata": {"finalizers": ["example.com/keep"]}})  # so that it stays, as if down
    cluster.down()
    cluster.up("--nodes", 0)
    api.patch(volumes["kept"], {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    for target in "persistentvolumeclaims/doomed", "persistentvolumeclaims/kept", volumes["kept"]:
        api.delete(target)
    wait_until(lambda: not api.exists(volumes["kept"]) and api.get(volumes["doomed"])["metadata"]["deletionTimestamp"])
    cluster.down()
    cluster.up("--nodes", 1)
    wait_until(lambda: not api.exists(volumes["doomed"]))
    assert [path.name for path in cluster.coracle.home.glob("**/volumes/*/*.txt")] == ["kept.txt"]


@pytest.mark.coracle_only
def test_an_image_volume_needs_a_known_pull_policy(api):
    reply = api.try_create(pod(**with_volume({"image": {"reference": "busybox:local", "pullPolicy": "Often"}})))
    assert 'spec.volumes[0].image.pullPolicy: Unsupported value: "Often"' in reply.message
