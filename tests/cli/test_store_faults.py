"""What is acknowledged stays: through SIGKILL, a full disk, damage and upgrades."""

import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import obj, wait_until
from harness.cluster import Cluster, run

KILLS = int(os.environ.get("CORACLE_KILLS", "10"))


def store_of(cluster):
    return cluster.coracle.home / "clusters" / cluster.name / "store.db"


def test_no_acknowledged_write_is_lost_to_sigkill(coracle):
    cluster, names, chance = coracle.up(nodes=0), itertools.count(), random.Random(1)
    acknowledged = {}

    def write_until_killed(enough, target):
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                meta = cluster.api.create(obj("v1", "Secret", f"s{next(names)}"))["metadata"]
                acknowledged[meta["name"]] = meta["resourceVersion"]
                if len(acknowledged) >= target:
                    enough.set()

    for _ in range(KILLS):
        enough, target, pid = threading.Event(), len(acknowledged) + chance.randint(1, 12), cluster.pid
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write_until_killed, enough, target) for _ in range(4)]
            assert enough.wait(30)
            os.kill(pid, signal.SIGKILL)
        for writer in writers:
            writer.result()
        cluster.up()
    stored = {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in cluster.api.list("secrets")}
    assert acknowledged.items() <= stored.items()
    assert len(set(stored.values())) == len(stored)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_full_disk_refuses_writes_serves_reads_and_recovers(coracle, tmp_path):
    script = 'mount -t tmpfs -o size=8m,mode=700 tmpfs "$0" && echo && exec sleep 600'
    coracle.home.mkdir(mode=0o700, exist_ok=True)
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, coracle.home], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        inside = "nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", coracle.program
        try:
            run(*inside, "up", "--nodes=0", "--offline", "--kubeconfig", tmp_path / "config", env=coracle.env)
            api = Cluster(tmp_path / "config").api
            api.create(obj("v1", "Secret", "before"))
            filler = Path(f"/proc/{holder.pid}/root{coracle.home}/filler")
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(9 << 20))
            large = obj("v1", "Secret", "large", stringData={"k": "x" * 100_000})
            refused = api.try_create(large)
            assert refused.status == 500 and "disk is full" in refused.message
            assert api.exists("secrets/before") and not api.exists("secrets/large")
            filler.unlink()
            api.create(large)
        finally:
            run(*inside, "delete", env=coracle.env)
            holder.kill()


def make_newer(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda store: store.write_bytes(b"junk" * 50 + store.read_bytes()[200:]), "not a database"),
        (lambda store: store.write_bytes(store.read_bytes()[:20_000]), "malformed"),
        (lambda store: store.write_bytes(store.read_bytes().replace(b'"kind":', b'"kind";')), "damaged"),
        (make_newer, "use a newer one"),
    ],
    ids=["header", "cut short", "content", "newer"],
)
def test_a_store_that_cannot_be_read_is_reported_and_left_alone(coracle, harm, message):
    cluster = coracle.up(nodes=0)
    cluster.down()
    harm(store_of(cluster))
    before = store_of(cluster).read_bytes()
    result = coracle.run("up", cluster.name)
    assert result.returncode == 1 and message in result.stderr
    assert store_of(cluster).read_bytes() == before


def test_a_store_of_format_1_opens(coracle):
    cluster = coracle.up(nodes=0)
    cluster.down()
    store_of(cluster).unlink()
    with contextlib.closing(sqlite3.connect(store_of(cluster))) as database:
        database.executescript((Path(__file__).parent / "store-format-1.sql").read_text())
        rows = database.execute("SELECT revision, body FROM objects").fetchall()
    cluster.up()
    for revision, body in rows:
        kept = json.loads(body)
        if kept["kind"] == "CustomResourceDefinition":
            wait_until(lambda: cluster.api.exists("/apis/example.com/v1"))
        else:
            kept["metadata"]["resourceVersion"] = str(revision)
            assert cluster.api.get(kept) == kept
    assert int(cluster.api.create(obj("v1", "Secret", "new"))["metadata"]["resourceVersion"]) > 100_002
