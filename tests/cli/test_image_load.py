"""`coracle image load`, `list`, `remove` and `prune`."""

import bz2
import gzip
import json
import lzma
import os
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness.images import Image, digest, entry, tar

BASE, TOP = tar(entry("base", b"1")), tar(entry("top", b"22"))
APP = "docker.io/library/app:1"


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def load(coracle, archive):
    path = coracle.folder / "image.tar"
    path.write_bytes(archive)
    return coracle.run("image", "load", path)


def images(coracle):
    return {image["reference"]: image for image in json.loads(coracle("image", "list", "-o", "json"))}


def unpacked(coracle, *entries):
    result = load(coracle, Image(tar(*entries)).docker_archive("app:1"))
    assert result.returncode == 0, result.stderr
    return Path(images(coracle)[APP]["layers"][0])


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=str(target))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd, bz2.compress, lzma.compress])
@pytest.mark.parametrize("form", [Image.docker_archive, Image.oci_archive])
def test_an_archive_loads_in_either_form_and_any_compression(coracle, form, compress):
    image = Image(BASE, TOP, compress=compress)
    assert load(coracle, compress(form(image, "app:1"))).stdout == f"Loaded image: {APP}\n"
    listed = images(coracle)[APP]
    assert (listed["id"], listed["size"]) == (digest(image.config), 3)
    assert [os.listdir(layer) for layer in listed["layers"]] == [["top"], ["base"]]


def test_an_archive_loads_from_a_pipe(coracle):
    command = [coracle.program, "image", "load", "-"]
    subprocess.run(command, input=Image(BASE).docker_archive("app:1", "example.com/app"), env=coracle.env, check=True)
    assert list(images(coracle)) == [APP, "example.com/app:latest"]


def test_a_known_layer_is_not_unpacked_again(coracle):
    load(coracle, Image(BASE).docker_archive("base"))
    image = Image(BASE, TOP)
    image.layers = b"never read", TOP
    assert load(coracle, image.docker_archive("app:1")).returncode == 0
    assert images(coracle)[APP]["layers"][1:] == images(coracle)["docker.io/library/base:latest"]["layers"]


def test_loads_at_the_same_time_agree(coracle, busybox_image):
    command = [coracle.program, "image", "load", busybox_image]
    loads = [subprocess.Popen(command, env=coracle.env, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [process.wait() for process in loads] == [0] * 6
    assert len({image["id"] for image in images(coracle).values()}) == 1


def test_modes_times_and_links_are_kept(coracle):
    layer = unpacked(
        coracle,
        entry("bin", type=tarfile.DIRTYPE, mode=0o1777, mtime=5),
        entry("bin/su", b"x", mode=0o4755, mtime=7),
        link("bin/same", "bin/su", tarfile.LNKTYPE),
        link("sbin", "/bin"),
        entry("sbin/café", b"y"),
    )
    assert [(stat.S_IMODE(s.st_mode), s.st_mtime) for s in map(os.stat, [layer / "bin", layer / "bin/su"])] == [
        (0o1777, 5),
        (0o4755, 7),
    ]
    assert (layer / "bin/same").samefile(layer / "bin/su")
    assert (layer / "bin/café").read_bytes() == b"y"


def test_whiteouts_take_the_form_that_overlayfs_reads(coracle):
    forged = {"SCHILY.xattr.trusted.overlay.redirect": "/x", "SCHILY.xattr.user.overlay.redirect": "/x"}
    layer = unpacked(
        coracle,
        entry("etc", type=tarfile.DIRTYPE, mode=0o755, pax_headers=forged),
        entry("etc/.wh.gone"),
        entry("var/.wh..wh..opq"),
        entry("disk", type=tarfile.BLKTYPE, devmajor=240),
    )
    gone = (layer / "etc/gone").lstat()
    assert stat.S_ISCHR(gone.st_mode) and gone.st_rdev == 0
    assert [name.partition(".")[2] for name in os.listxattr(layer / "var") if "overlay" in name] == ["overlay.opaque"]
    assert not [name for name in os.listxattr(layer / "etc") if "overlay" in name]
    assert sorted(os.listdir(layer)) == ["etc", "var"]


def test_nothing_in_a_layer_reaches_outside_it(coracle, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("safe")
    before = victim.stat()
    attempts = [
        [entry("../" * 20 + str(victim), b"x")],
        [entry(str(victim), b"x")],
        [link("out", tmp_path), entry("out/victim", b"x")],
        [link("up", "../" * 20), entry(f"up{tmp_path}/new", b"x")],
        [link("file", victim), entry("file", b"x", mode=0o777)],
        [link("dir", tmp_path), entry("dir", type=tarfile.DIRTYPE, mode=0o777), entry("dir/new", b"x")],
        [link("hard", victim, tarfile.LNKTYPE)],
        [link("out", tmp_path), link("hard", "out/victim", tarfile.LNKTYPE)],
        [link("out", tmp_path), entry("out/.wh.victim")],
        [entry(".wh...")],
    ]
    for entries in attempts:
        assert load(coracle, Image(tar(*entries)).docker_archive("app:1")).returncode in (0, 1, 2)
        assert os.listdir(tmp_path) == ["victim"]
        assert victim.stat() == before


def tampered():
    image = Image(BASE)
    image.layers = (TOP,)
    return image.docker_archive("app:1")


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (b"", "not a tar archive"),
        (b"FROM scratch\n" * 100, "not a tar archive"),
        (BASE, "neither manifest.json nor index.json"),
        (Image(BASE).docker_archive("app:1")[:3000], "runcated"),
        (Image(BASE).docker_archive("App"), "must be lowercase"),
        (tampered(), f"its content has the digest {digest(TOP)} instead"),
    ],
    ids=["empty", "text", "root file system", "cut short", "bad name", "tampered"],
)
def test_a_bad_archive_is_refused_with_its_cause(coracle, archive, cause):
    result = load(coracle, archive)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not images(coracle)


def test_a_compression_bomb_is_refused(coracle):
    bomb = zstd(tar(entry("a"))) + zstd(bytes(64 << 20)) * 20
    result = load(coracle, Image(BASE, compress=lambda layer: bomb).oci_archive("app:1"))
    assert (result.returncode, os.listdir(coracle.home / "images/tmp")) == (2, [])
    assert "expands to more than" in result.stderr


def test_prune_frees_only_what_nothing_names(coracle):
    load(coracle, Image(BASE).docker_archive("base"))
    load(coracle, Image(BASE, TOP).docker_archive("app:1", "app:2"))
    app = images(coracle)[APP]
    coracle("image", "remove", "app:2")
    assert coracle("image", "prune") == "Freed 0 bytes\n"
    coracle("image", "remove", app["id"][7:19])
    assert coracle("image", "prune") == "Freed 2 bytes\n"
    assert [os.path.exists(layer) for layer in app["layers"]] == [False, True]
    assert "no such image" in coracle.run("image", "remove", "app:1").stderr


def test_a_clusters_own_image_is_hidden_from_others_and_kept_until_it_is_deleted(coracle):
    (coracle.folder / "own.tar").write_bytes(Image(TOP).docker_archive("own"))
    cluster = coracle.up("--image", coracle.folder / "own.tar", nodes=0)
    cluster.down()
    assert not images(coracle)
    assert coracle("image", "prune") == "Freed 0 bytes\n"
    coracle("delete", cluster.name)
    assert coracle("image", "prune") == "Freed 2 bytes\n"
