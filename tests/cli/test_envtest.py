"""`coracle envtest`, with its programs started as controller-runtime's envtest starts them."""

import base64
import contextlib
import json
import socket
import subprocess

import pytest

from harness import obj, pod, wait_until
from harness.cluster import Cluster, run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Environment:
    def __init__(self, coracle, certificate):
        self.coracle, self.folder, self.certificate = coracle, coracle.folder, certificate
        self.assets = coracle("envtest", self.folder / "bin").strip()
        self.etcd_url, self.port = f"http://127.0.0.1:{free_port()}", free_port()
        run(
            "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
            "-subj", "/CN=admin/O=system:masters", "-out", "admin.crt", "-keyout", "admin.key", cwd=self.folder,
        )  # fmt: skip
        (self.folder / "apiserver.crt").symlink_to(certificate.cert)
        (self.folder / "apiserver.key").symlink_to(certificate.key)
        user = {
            f"client-{part}-data": base64.b64encode((self.folder / file).read_bytes()).decode()
            for part, file in [("certificate", "admin.crt"), ("key", "admin.key")]
        }
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority-data": certificate.bundle}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": user}],
        }
        coracle.kubeconfig.write_text(json.dumps(config))

    @contextlib.contextmanager
    def running(self, *command, env=None):
        """Waits for the program's line that it serves; what it said before is `self.said`."""
        environment = self.coracle.env | (env or {})
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
            try:
                self.said = ""
                while "is serving" not in (line := process.stderr.readline()):
                    assert line, self.said
                    self.said += line
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    def etcd(self):
        flags = f"--listen-client-urls={self.etcd_url}", f"--data-dir={self.folder}/data", "--unsafe-no-fsync=true"
        return self.running(f"{self.assets}/etcd", *flags)

    def apiserver_command(self, *more):
        return [
            f"{self.assets}/kube-apiserver",
            "--allow-privileged=true",
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            f"--cert-dir={self.folder}",
            f"--client-ca-file={self.folder}/admin.crt",
            "--disable-admission-plugins=ServiceAccount",
            f"--etcd-servers={self.etcd_url}",
            f"--secure-port={self.port}",
            "--service-account-issuer=https://issuer.test/",
            f"--service-account-key-file={self.certificate.cert}",
            f"--service-account-signing-key-file={self.certificate.key}",
            "--service-cluster-ip-range=10.7.0.0/24",
            *more,
        ]

    @contextlib.contextmanager
    def apiserver(self, *more, env=None):
        with self.running(*self.apiserver_command(*more), env=env):
            yield Cluster(self.coracle.kubeconfig).api


@pytest.fixture
def envtest(coracle, certificate):
    environment = Environment(coracle, certificate)
    with environment.etcd():
        yield environment


def test_the_programs_answer_the_probe_for_flags(envtest):
    for program in "etcd", "kube-apiserver", "kubectl":
        assert "--insecure-port" not in run(f"{envtest.assets}/{program}", "--help").stdout


def test_the_usual_flags_are_honoured_and_no_controller_runs(envtest):
    with envtest.apiserver() as api:
        assert envtest.said == ""
        assert api.anonymous().request("GET", "/healthz").status == 200
        assert api.anonymous().request("GET", "/api/v1/pods").status == 403
        assert api.get("services/kubernetes")["spec"]["clusterIP"] == "10.7.0.1"
        assert api.get("/.well-known/openid-configuration")["issuer"] == "https://issuer.test/"
        assert "volumes" not in api.create(pod())["spec"]
        assert api.get("serviceaccounts")["items"] == []


def test_objects_outlive_a_restart_of_the_api_server(envtest):
    with envtest.apiserver() as api:
        api.create(obj("v1", "ConfigMap", "kept"))
    with envtest.apiserver("--authorization-mode", "AlwaysAllow") as api:
        assert api.impersonating("nobody").exists("configmaps/kept")


def test_controllers_run_when_asked_for(envtest):
    with envtest.apiserver(env={"CORACLE_ENVTEST_CONTROLLERS": "1"}) as api:
        api.create(obj("v1", "Namespace", "brief"))
        api.request("DELETE", "/api/v1/namespaces/brief")
        wait_until(lambda: not api.exists("/api/v1/namespaces/brief"))


def test_a_flag_that_is_not_honoured_is_named(envtest):
    with envtest.apiserver("--feature-gates=A=true", "--enable-admission-plugins=PodSecurity,AlwaysPullImages"):
        assert "--feature-gates" in envtest.said
        assert "AlwaysPullImages" in envtest.said
        assert "PodSecurity" not in envtest.said


@pytest.mark.parametrize("flag", ["--authorization-mode=Webhook", "--service-cluster-ip-range=fd00::/108"])
def test_a_flag_that_would_mislead_is_refused(envtest, flag):
    result = run(*envtest.apiserver_command(flag), check=False)
    assert result.returncode == 2
    assert flag.split("=")[0] in result.stderr


def test_real_programs_in_the_folder_are_not_replaced(coracle):
    (coracle.folder / "kube-apiserver").write_text("real")
    assert coracle.run("envtest", coracle.folder).returncode == 2
    assert (coracle.folder / "kube-apiserver").read_text() == "real"
    assert not (coracle.folder / "etcd").exists()
