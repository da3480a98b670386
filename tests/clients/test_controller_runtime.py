"""The Go program in operator/ runs informers, leader election and a webhook. `make test-clients` builds it."""

import base64
import socket
import subprocess

import pytest

from harness import obj, unique, wait_until
from harness.cluster import ROOT


class Operator:
    def __init__(self, name, folder, *args):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.output = folder / name
        with self.output.open("w") as output:
            command = [ROOT / "build/test-operator", f"--name={name}", f"--port={self.port}", *args]
            self.process = subprocess.Popen(command, stdout=output)

    def events(self, name):
        return [line.split()[0] for line in self.output.read_text().splitlines() if line.endswith(f" {name}")]

    def stop(self):
        self.process.terminate()
        return self.process.wait()


@pytest.fixture
def start(request, cluster, namespace, certificate, tmp_path):
    def start(name):
        args = f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}", f"--certs={certificate.cert.parent}"
        operator = Operator(name, tmp_path, *args)
        request.addfinalizer(operator.stop)
        wait_until(lambda: operator.events("kube-root-ca.crt"))
        return operator

    return start


def note(text):
    return obj("v1", "ConfigMap", "note", data={"text": text})


def copied(api):
    return {key: base64.b64decode(value).decode() for key, value in api.get("secrets/note")["data"].items()}


@pytest.mark.parametrize("streaming_lists", ["false", "true"])
def test_informers_follow_each_change(api, start, monkeypatch, streaming_lists):
    monkeypatch.setenv("KUBE_FEATURE_WatchListClient", streaming_lists)
    operator = start("only")
    api.create(note("one"))
    wait_until(lambda: copied(api)["text"] == "one")
    api.patch("configmaps/note", {"data": {"text": "two"}})
    wait_until(lambda: copied(api)["text"] == "two")
    api.delete("secrets/note")
    wait_until(lambda: copied(api)["text"] == "two")
    api.delete("configmaps/note")
    wait_until(lambda: not api.exists("secrets/note"))
    wait_until(lambda: operator.events("note") == ["added", "updated", "deleted"])


def test_only_the_leader_works_and_another_takes_over(api, start):
    first = start("first")
    api.create(note("one"))
    wait_until(lambda: copied(api)["by"] == "first")
    second = start("second")
    api.patch("configmaps/note", {"data": {"text": "two"}})
    wait_until(lambda: "updated" in second.events("note") and copied(api)["text"] == "two")
    assert copied(api)["by"] == "first"
    assert api.get("leases/operator")["spec"]["leaseTransitions"] == 0

    assert first.stop() == 0
    wait_until(lambda: copied(api)["by"] == "second")
    assert api.get("leases/operator")["spec"]["leaseTransitions"] == 1


def test_its_webhook_changes_and_refuses(api, namespace, certificate, start):
    url = f"https://127.0.0.1:{start('only').port}/mutate--v1-configmap"
    webhook = {
        "name": "notes.example.test",
        "clientConfig": {"url": url, "caBundle": certificate.bundle},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    api.create(obj("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", unique("n"), webhooks=[webhook]))
    refusal = 'admission webhook "notes.example.test" denied the request: a note needs a text'
    wait_until(lambda: api.try_create(note(""), dryRun="All").json.get("message") == refusal)
    assert api.create(note("one"))["metadata"]["labels"] == {"reviewed": "yes"}
