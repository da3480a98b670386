"""Running coracle, kubectl and upstream Kubernetes as a user would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import wait
from harness.api import Api
from harness.objects import unique

ROOT = Path(__file__).resolve().parents[2]


def run(*command, check=True, stdin=None, timeout=90, **options):
    """Runs a program, and returns its CompletedProcess with text output. stdin is text, or an object as JSON."""
    text = stdin if isinstance(stdin, str) else "" if stdin is None else json.dumps(stdin)
    result = subprocess.run(
        list(map(str, command)), input=text, capture_output=True, text=True, timeout=timeout * wait.patience, **options
    )
    assert not check or result.returncode == 0, f"{result.args} exited {result.returncode}:\n{result.stderr}"
    return result


class Kubectl:
    """kubectl("get", "pods") returns the output, and fails the test if kubectl fails."""

    def __init__(self, kubeconfig, namespace="default"):
        cache = Path(kubeconfig).parent / "kubectl-cache"
        self.command = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}", f"--namespace={namespace}"]

    def run(self, *args, check=False, **options):
        return run(*self.command, *args, check=check, **options)

    def __call__(self, *args, **options):
        return self.run(*args, check=True, **options).stdout

    def json(self, *args, **options):
        return json.loads(self("--output=json", *args, **options))


class Cluster:
    """Any running cluster. `name` and `coracle` are None unless it is one of ours."""

    def __init__(self, kubeconfig, name=None, coracle=None):
        self.kubeconfig, self.name, self.coracle = Path(kubeconfig), name, coracle
        self.api, self.kubectl = Api(kubeconfig), Kubectl(kubeconfig)

    def up(self, *args):
        self.coracle("up", self.name, "--kubeconfig", self.kubeconfig, *args)

    def down(self, *args):
        self.coracle("down", self.name, *args)

    @property
    def pid(self):
        return next(entry["pid"] for entry in self.coracle.list() if entry["name"] == self.name)


class Coracle:
    """The program, with a temporary CORACLE_HOME and default kubeconfig. Called like Kubectl."""

    def __init__(self, program):
        # Not under pytest's own folder, whose long paths would not fit in a Unix socket's address.
        self.program, self.folder = program, Path(tempfile.mkdtemp(prefix="coracle-"))
        self.home, self.kubeconfig = self.folder / "home", self.folder / "kubeconfig"
        reports = f"log_path={self.folder}/sanitizer"
        self.env = os.environ | {
            "CORACLE_HOME": str(self.home),
            "KUBECONFIG": str(self.kubeconfig),
            "G_SLICE": "always-malloc",
            "ASAN_OPTIONS": reports,
            "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
        }

    def run(self, *args, check=False, env=None, **options):
        return run(self.program, *args, check=check, env=self.env | (env or {}), **options)

    def __call__(self, *args, **options):
        return self.run(*args, check=True, **options).stdout

    def list(self):
        return json.loads(self("list", "-o", "json"))

    def up(self, *args, name=None, nodes=1, offline=True):
        name = name or unique("test")
        kubeconfig = self.folder / f"{name}.kubeconfig"
        self("up", name, "--kubeconfig", kubeconfig, "--nodes", nodes, *["--offline"] * offline, *args)
        return Cluster(kubeconfig, name, self)

    def close(self):
        """Deletes every cluster and the folder. Fails if a sanitizer reported anything."""
        for entry in self.list():
            self("delete", entry["name"])
        reports = "".join(path.read_text() for path in self.folder.glob("sanitizer.*"))
        # ASan always says this of fibers, although we tell it of each switch.
        reports = "".join(line for line in reports.splitlines(True) if "fully support makecontext" not in line)
        run("rm", "-rf", "--one-file-system", self.folder)
        assert not reports, reports


class Upstream(Cluster):
    """Real Kubernetes, with the same busybox image."""

    def __init__(self, folder, with_node):
        self.folder = folder
        run(ROOT / "bench/upstream-cluster", "up", folder, *([] if with_node else ["--no-node"]), timeout=600)
        super().__init__(folder / "kubeconfig")

    def close(self):
        run(ROOT / "bench/upstream-cluster", "down", self.folder)
