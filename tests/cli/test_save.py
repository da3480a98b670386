"""`coracle save`, and `up --from` and `run --from`."""

import gzip
import os
import stat

import pytest

from harness import obj, pod, wait_until
from harness.cluster import ROOT, run

FILL = """cd /data; if [ ! -e kept ]; then
  echo precious >kept; chown 26:27 kept; chmod 640 kept; ln kept hard; ln -s /etc/passwd soft
  echo plain >.wh.kept; echo bytes >"$(printf 'a\\377')"; truncate -s 9M holes; mkfifo pipe
fi; touch /tmp/filled; exec sleep 3600"""
LOOK = "cd /data; stat -c '%N %F %u:%g %a %h' * .wh* | tr '\\377' x; cat kept .wh.kept a*; wc -c holes"
# Whenever this is stopped, `a` is `z` or one more.
COUNT = "cd /data; [ -e z ] && exec sleep 3600; head -c 20000000 /dev/zero >m; while :; do echo >>a; echo >>z; done"


def volume_pod(api, script):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    api.create(obj("v1", "PersistentVolumeClaim", "data", spec=claim))
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    api.create(pod(script=script, container=mounts, volumes=volumes))


def shell(cluster, script):
    return wait_until(lambda: cluster.kubectl("exec", "test", "--", "sh", "-c", script))


@pytest.fixture
def saved(coracle):
    """The file of format 1 that every version must open. It has no node, and the ConfigMap `greeting`."""
    path = coracle.folder / "saved"
    path.write_bytes(gzip.decompress((ROOT / "tests/cli/format-1.coracle.gz").read_bytes()))
    return path


def test_a_copy_has_the_volumes_and_private_images_and_is_independent(coracle, busybox_image):
    original, file = coracle.up("--image", busybox_image), coracle.folder / "saved"
    volume_pod(original.api, FILL)
    before = shell(original, f"test -e /tmp/filled && {{ {LOOK}; }}")
    coracle("save", original.name, "-o", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "store.db" in run("tar", "tf", file).stdout
    shell(original, "echo changed | tee /data/kept")
    coracle("delete", original.name)
    assert shell(coracle.up("--from", file), LOOK) == before


def test_volumes_are_copied_as_of_one_moment_and_pods_then_go_on(coracle, new_cluster):
    original, file = new_cluster(), coracle.folder / "saved"
    volume_pod(original.api, COUNT)
    shell(original, "ls /data/z")
    coracle("save", original.name, "-o", file)
    a, z = map(int, shell(coracle.up("--from", file), "stat -c %s /data/a /data/z").split())
    assert a - z in (0, 1)
    wait_until(lambda: int(shell(original, "stat -c %s /data/z")) > z + 1)


def test_format_1_opens_and_a_stopped_cluster_can_be_saved(coracle, saved):
    copy = coracle.up("--from", saved, nodes=0)
    copy.down()
    coracle("save", copy.name, "-o", saved)
    read = "kubectl", "get", "configmap", "greeting", "-o", "jsonpath={.data.text}"
    assert coracle("run", "--from", saved, "--", *read) == "hello"


def flip(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (flip, "damaged"),
        (lambda data: data[:-3], "damaged"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "not a saved cluster"),
        (lambda data: data.replace(b"cluster, format 1", b"cluster, format 2"), "use a newer one"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_made(coracle, saved, spoil, complaint):
    saved.write_bytes(spoil(saved.read_bytes()))
    result = coracle.run("up", "--from", saved)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert not coracle.home.exists()


def test_an_existing_cluster_or_a_special_file_is_not_replaced(coracle, saved):
    cluster = coracle.up(nodes=0)
    assert "exists" in coracle.run("up", cluster.name, "--from", saved).stderr
    assert not cluster.api.exists("configmaps/greeting")
    os.mkfifo(coracle.folder / "pipe")
    assert coracle.run("save", cluster.name, "-o", coracle.folder / "pipe").returncode == 2
