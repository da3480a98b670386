"""The doctor, the manual, completion, and what keeps a cluster healthy for years."""

import json
import shlex

import pytest

from harness import wait_until
from harness.cluster import Cluster, run


def test_the_doctor_passes_this_machine_and_leaves_nothing(coracle):
    assert "FAILED" not in coracle("doctor")
    assert not list(coracle.home.iterdir())


def test_the_doctor_names_the_package_of_a_missing_program(coracle):
    result = coracle.run("doctor", env={"PATH": str(coracle.folder)})
    assert result.returncode == 1
    assert "apt-get install crun" in result.stdout


def test_the_manual_has_the_commands_and_their_options(coracle):
    page = coracle("manual")
    assert page.startswith(".TH CORACLE 1")
    assert "coracle image load" in page
    assert r"\-\-offline" in page


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("do", ["down", "doctor"]),
        ("im", ["image"]),
        ("image p", ["pull", "prune"]),
        ("--nodes 0 up --of", ["--offline"]),
        ("down ''", ["dev"]),
        ("down dev ''", []),
        ("up -f ''", []),
        ("run -- d", []),
    ],
)
def test_bash_completes(coracle, line, offers):
    (coracle.home / "clusters/dev").mkdir(parents=True)
    (coracle.home / "clusters/dev/options.json").write_text('{"nodes": 0}')
    script = f"""source <("$0" completion bash); COMP_WORDS=(coracle {line}); COMP_CWORD={len(shlex.split(line))}
                 _coracle "$0"; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, coracle.program, env=coracle.env).stdout.split() == offers


def test_certificates_are_renewed_and_old_kubeconfigs_stay_good(coracle):
    cluster = coracle.up(nodes=0)
    cluster.down()
    file, pem = coracle.home / "clusters" / cluster.name / "keys.json", coracle.folder / "old.pem"
    keys = json.loads(file.read_text())
    for name in "ca", "frontProxyCA":
        pem.write_text(keys[name]["certificate"] + keys[name]["key"])
        keys[name]["certificate"] = run("openssl", "x509", "-in", pem, "-key", pem, "-days", "30").stdout
    file.write_text(json.dumps(keys))
    cluster.up()
    for name in "ca", "frontProxyCA", "admin":
        run("openssl", "x509", "-checkend", 9 * 365 * 86400, stdin=json.loads(file.read_text())[name]["certificate"])
    for client in cluster, Cluster(cluster.kubeconfig):
        assert client.api.exists("/api/v1/namespaces/default")


def test_the_log_of_a_running_server_stays_bounded(coracle):
    coracle.env["CORACLE_DEBUG"] = "1"
    cluster = coracle.up(nodes=0)
    log = coracle.home / "clusters" / cluster.name / "server.log"
    with log.open("a") as file:
        file.write("x" * (5 << 20))
    cluster.api.exists("configmaps/marker")
    wait_until(lambda: log.with_name("server.log.1").exists() and "marker" in coracle("logs", cluster.name))
    assert log.stat().st_size < 1 << 20
