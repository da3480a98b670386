"""Merging into the user's kubeconfig, and leaving it again."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness.cluster import Kubectl

THEIRS = """\
# my clusters
apiVersion: v1
kind: Config
current-context: prod
clusters:
  - name: prod   # careful
    cluster:
      server: https://prod.example
      extensions:
        - name: tool
          extension: {retries: 3, label: "007"}
contexts:
- name: prod
  context: {cluster: prod, user: me}

# who I am
users:
- name: me
  user:
    token: abc
preferences: {colors: true}
"""
UP = ("up", "--nodes=0", "--offline")


def names(path, section="contexts"):
    return [entry["name"] for entry in yaml.safe_load(path.read_bytes())[section]]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_merging_and_deleting_keep_every_line(coracle, newline):
    coracle.kubeconfig.write_bytes(THEIRS.replace("\n", newline).encode())
    coracle(*UP)
    assert names(coracle.kubeconfig) == ["prod", "coracle-default"]
    assert "kube-system" in Kubectl(coracle.kubeconfig)("get", "namespaces")
    assert coracle.kubeconfig.stat().st_mode & 0o077 == 0
    coracle("delete")
    expected = THEIRS.replace("current-context: prod", 'current-context: ""').replace("\n", newline)
    assert coracle.kubeconfig.read_bytes().decode() == expected


def test_a_json_kubeconfig_behind_a_link_stays_so(coracle):
    real = coracle.folder / "real.json"
    real.write_text(json.dumps(yaml.safe_load(THEIRS)))
    coracle.kubeconfig.symlink_to(real)
    coracle(*UP)
    assert names(real, "users") == ["me", "coracle-default"]
    coracle("delete")
    assert coracle.kubeconfig.is_symlink()
    assert json.loads(real.read_text()) == yaml.safe_load(THEIRS) | {"current-context": ""}


@pytest.mark.parametrize("text", ["clusters: [unclosed", "just a note", "kind: Pod", "users: 3", "a: 1\n---\nb: 2"])
def test_a_file_that_is_no_kubeconfig_is_left_alone(coracle, text):
    coracle.kubeconfig.write_text(text)
    result = coracle.run(*UP)
    assert result.returncode == 2 and str(coracle.kubeconfig) in result.stderr
    assert coracle.kubeconfig.read_text() == text
    assert coracle.list() == []


def test_clusters_started_together_all_get_their_entries(coracle):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: coracle(*UP, name), ["a", "b", "c", "d", "d", "d"]))
    assert sorted(names(coracle.kubeconfig)) == ["coracle-a", "coracle-b", "coracle-c", "coracle-d"]
    assert len({entry["server"] for entry in coracle.list()}) == 4


def test_a_named_file_is_the_only_one_written_even_after_a_restart(coracle):
    own = coracle.folder / "own"
    coracle(*UP, "--kubeconfig", own)
    coracle("down")
    coracle("up")
    assert yaml.safe_load(own.read_text()) == yaml.safe_load(coracle("kubeconfig"))
    assert not coracle.kubeconfig.exists()


def test_a_restart_keeps_the_namespace_that_the_user_chose(coracle):
    coracle(*UP)
    Kubectl(coracle.kubeconfig)("config", "set", "contexts.coracle-default.namespace", "mine")
    coracle("down")
    coracle("up")
    assert yaml.safe_load(coracle.kubeconfig.read_text())["contexts"][0]["context"]["namespace"] == "mine"


def test_delete_spares_the_entries_of_a_namesake_in_another_home(coracle):
    elsewhere = {"CORACLE_HOME": str(coracle.folder / "elsewhere")}
    coracle(*UP, env=elsewhere)
    try:
        coracle(*UP)
    finally:
        coracle("delete", env=elsewhere)
    assert "kube-system" in Kubectl(coracle.kubeconfig)("get", "namespaces")
