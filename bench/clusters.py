"""Starting each side from an empty disk, with one node and a busybox image."""

import contextlib
import dataclasses
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.client import Api, Failure, now
from bench.processes import parent_of

ROOT = Path(__file__).resolve().parents[1]


@dataclasses.dataclass
class Cluster:
    api: Api
    pids: list[int]
    start_seconds: float
    kubeconfig: Path
    load: Callable[[Path], object]  # takes an image archive


def run(*command: str | Path, **env: str) -> str:
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if result.returncode:
        raise Failure(result.stderr.strip())
    return result.stdout


@contextlib.contextmanager
def state_folder() -> Iterator[Path]:
    """Under /var/tmp, since /tmp may be in memory, where durability would be free."""
    folder = Path(tempfile.mkdtemp(prefix="coracle-bench-", dir="/var/tmp"))
    try:
        yield folder
    finally:
        run("rm", "-rf", "--one-file-system", folder)


@contextlib.contextmanager
def coracle() -> Iterator[Cluster]:
    program = ROOT / "build/coracle"
    with state_folder() as folder:
        home, kubeconfig, image = str(folder / "home"), folder / "kubeconfig", folder / "busybox.tar"
        run(ROOT / "tools/busybox-image", image)
        try:
            start = now()
            run(program, "up", "--offline", "--kubeconfig", kubeconfig, "--image", image, CORACLE_HOME=home)
            seconds = now() - start
            server = json.loads(run(program, "list", "-o", "json", CORACLE_HOME=home))[0]["pid"]
            yield Cluster(
                Api(kubeconfig),
                [parent_of(server)],  # the keeper is above everything
                seconds,
                kubeconfig,
                lambda archive: run(program, "image", "load", archive, CORACLE_HOME=home),
            )
        finally:
            run(program, "delete", CORACLE_HOME=home)


@contextlib.contextmanager
def upstream() -> Iterator[Cluster]:
    """With its components' client rate limits lifted."""
    script = ROOT / "bench/upstream-cluster"
    with state_folder() as folder:
        (folder / "upstream.pids").touch()  # so that `down` works however far `up` got
        try:
            start = now()
            run(script, "up", folder, UPSTREAM_QPS="5000")
            seconds = now() - start
            kubeconfig, pids = folder / "kubeconfig", list(map(int, run(script, "pids", folder).split(",")))
            yield Cluster(
                Api(kubeconfig), pids, seconds, kubeconfig, lambda archive: run(script, "load", folder, archive)
            )
        finally:
            run(script, "down", folder)
