"""Images as containers see them."""

import tarfile

from harness import condition, pod, wait_until
from harness.images import Image, entry, running_registry, tar


def busybox_layer(archive):
    with tarfile.open(archive) as outer:
        return outer.extractfile("layer.tar").read()


def output_of(cluster, image, script):
    cluster.api.create(pod("show", script, container={"image": image}, restartPolicy="Never"))
    wait_until(lambda: cluster.api.get("pods/show")["status"]["phase"] in ("Succeeded", "Failed"))
    return cluster.kubectl("logs", "show")


def test_upper_layers_hide_and_replace_lower_ones(coracle, busybox_image):
    lower = tar(entry("a/kept"), entry("a/gone"), entry("b/old"))
    upper = tar(entry("a/.wh.gone"), entry("b/.wh..wh..opq"), entry("b/new", uid=26, gid=27))
    many = [tar(entry(f"c/{i}")) for i in range(60)]  # more than fit in a mount's options by their full paths
    image = Image(busybox_layer(busybox_image), lower, upper, *many, upper, Env=["PATH=/bin"])
    (coracle.folder / "app.tar").write_bytes(image.docker_archive("app:1"))
    cluster = coracle.up("--image", coracle.folder / "app.tar")
    shown = output_of(cluster, "app:1", "echo /a/* /b/*; stat -c %u:%g /b/new; ls /c | wc -l")
    assert shown == "/a/kept /b/new\n26:27\n60\n"


def test_prune_spares_the_layers_of_a_cluster_even_while_it_is_stopped(coracle, new_cluster):
    cluster = new_cluster()
    cluster.api.create(pod())
    wait_until(lambda: condition(cluster.api.get("pods/test"), "Ready")["status"] == "True")
    coracle("image", "remove", "busybox:local", "busybox:latest")
    assert coracle("image", "prune") == "Freed 0 bytes\n"
    cluster.down()
    assert coracle("image", "prune") == "Freed 0 bytes\n"
    coracle("delete", cluster.name)
    assert coracle("image", "prune") != "Freed 0 bytes\n"


def test_a_pod_pulls_from_a_registry_on_the_machines_loopback(coracle, busybox_image, tmp_path):
    image = Image(busybox_layer(busybox_image), tar(entry("hello", b"pulled\n")), Env=["PATH=/bin"])
    with running_registry(tmp_path) as registry:
        cluster = coracle.up(offline=False)
        assert output_of(cluster, registry.push(image, "team/app"), "cat /hello") == "pulled\n"
    status = cluster.api.get("pods/show")["status"]["containerStatuses"][0]
    assert status["imageID"] == f"{registry.host}/team/app@{image.index['digest']}"
