"""coracle up -f."""

import json

import pytest

from harness import obj

WIDGETS = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
"""
GOOD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: good}\n"


def test_a_folder_is_applied_with_what_others_need_first(coracle, tmp_path):
    (tmp_path / "a.YAML").write_text("apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, namespace: shop}\n")
    (tmp_path / "b.yml").write_bytes(f"\ufeff---\n{GOOD}---\n---\n{WIDGETS}".replace("\n", "\r\n").encode())
    listed = {"apiVersion": "v1", "kind": "List", "items": [obj("v1", "Namespace", "shop")]}
    (tmp_path / "c.json").write_text(f"{json.dumps(listed)}\n{json.dumps(obj('v1', 'Secret', 'second'))}\n")
    (tmp_path / "README.md").write_text("not: [a manifest")
    api = coracle.up("-f", tmp_path, nodes=0).api
    assert api.exists("/apis/example.com/v1/namespaces/shop/widgets/w")
    assert api.exists("configmaps/good") and api.exists("secrets/second")


def test_up_on_a_running_cluster_applies_again(coracle):
    cluster = coracle.up(nodes=0)
    pid = cluster.pid
    for value in "one", "two":
        coracle("up", cluster.name, "-f", "-", stdin=obj("v1", "ConfigMap", "c", data={"key": value}))
        assert cluster.api.get("configmaps/c")["data"] == {"key": value}
    assert cluster.pid == pid


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "---\nkind: Pod\n", "line 5 has no apiVersion"),
        (GOOD + "---\n- a list\n", "line 5 is not a Kubernetes object"),
        (GOOD + "data:\n\tkey: tab\n", "line 5 has a tab"),
        ("# nothing\n", "no Kubernetes object"),
    ],
)
def test_an_unreadable_manifest_is_named_before_anything_is_made(coracle, tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    result = coracle.run("up", "--nodes=0", "--offline", "-f", tmp_path / "bad.yaml")
    assert result.returncode == 2
    assert "bad.yaml" in result.stderr and message in result.stderr
    assert coracle.list() == []


def test_a_refused_object_is_named_and_the_rest_are_applied(coracle, tmp_path):
    cluster = coracle.up(nodes=0)
    unknown = "apiVersion: no.example/v1\nkind: Thing\nmetadata: {name: t}\n"
    (tmp_path / "m.yaml").write_text(f"{GOOD.replace('good', 'Not_Valid')}---\n{unknown}---\n{GOOD}")
    result = coracle.run("up", cluster.name, "-f", tmp_path / "m.yaml")
    assert result.returncode == 1
    assert 'm.yaml:1: ConfigMap "Not_Valid"' in result.stderr
    assert 'm.yaml:5: Thing "t": no matches for kind' in result.stderr
    assert cluster.api.exists("configmaps/good")
