"""What an ordinary user can do. `make test-rootless` runs all the other tests as one too."""

import os

import pytest

from harness import obj, pod, wait_until
from harness.cluster import Cluster, run
from harness.users import ordinary_user

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a user")


@pytest.fixture
def user():
    with ordinary_user() as user:
        yield user


@pytest.fixture
def as_user(user, request):
    program = user.give_coracle(request.config.option.coracle.resolve())
    return lambda *args: run(program, *args, **user.options())


def test_a_whole_cluster_runs_and_is_saved_and_removed_without_root(user, as_user, busybox_image, request):
    assert "can run clusters with pods" in as_user("doctor").stdout
    as_user("image", "load", user.give(busybox_image, "busybox.tar"))

    def up(name, *options):
        request.addfinalizer(lambda: as_user("delete", name))
        as_user("up", name, "--offline", "--kubeconfig", name, *options)
        return Cluster(user.home / name)

    cluster = up("first")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.api.create(obj("v1", "PersistentVolumeClaim", "data", spec=claim))
    cluster.api.create(obj("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
    cluster.api.create(
        pod(
            script="umask 077; id -u >>/data/starts; exec httpd -f -h /data",
            metadata={"labels": {"app": "web"}},
            container={"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
            volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
            securityContext={"runAsUser": 26},
        )
    )
    fetch = "exec", "test", "--", "timeout", "2", "wget", "-qO-", "web/starts"
    wait_until(lambda: cluster.kubectl(*fetch) == "26\n")

    as_user("save", "first", "-o", "saved")
    copy = up("second", "--from", "saved")
    wait_until(lambda: copy.kubectl(*fetch) == "26\n26\n")
    for name in "first", "second":
        as_user("delete", name)
    assert not list((user.home / ".local/share/coracle/clusters").iterdir())


def test_without_a_range_of_ids_the_doctor_names_the_fix_and_a_control_plane_runs(request):
    with ordinary_user() as user:
        run("usermod", "--del-subuids", "0-4294967294", user.name)
        program = user.give_coracle(request.config.option.coracle.resolve())
        result = run(program, "doctor", check=False, **user.options())
        assert result.returncode == 1
        assert "usermod --add-subuids" in result.stdout
        run(program, "run", "--nodes", "0", "--offline", "--", "true", **user.options())
