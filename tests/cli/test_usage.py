"""Help, mistakes and exit statuses."""

import os
import re

import pytest


def test_every_command_has_help_with_an_example(coracle):
    listing = coracle("--help").split("Commands:\n")[1].split("\n\n")[0]
    commands = [re.split(r"\s{3,}", line.strip())[0] for line in listing.splitlines()]
    assert {"up", "down", "delete", "run", "shell", "list", "image load"} <= set(commands)
    for command in commands:
        text = coracle(*command.split(), "--help")
        assert "coracle" in text.split("Example:")[1]
        assert "\x1b" not in text
        assert text == coracle("help", *command.split())


def test_the_version_names_kubernetes(coracle):
    assert re.fullmatch(r"coracle \S+ \(Kubernetes v1\.34\.\d+\)\n", coracle("--version"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("delte", 'did you mean "delete"?'),
        ("stop", 'did you mean "down"?'),
        ("image lod x", 'did you mean "image load"?'),
        ("up --ofline", 'did you mean "--offline"?'),
        ("up --nodes many", "--nodes must be a number"),
        ("up --nodes", "--nodes needs a value"),
        ("up --port 70000", "--port must be a number"),
        ("up a b", 'unexpected argument "b"'),
        ("up ../escape", "cannot name a cluster"),
        ("delete ..", "cannot name a cluster"),
        ("up --publish 80", "--publish wants"),
        ("up --nodes 0 --publish 8080:30080", "need a node"),
        ("up --mount /no/such/folder:/data", "No such file"),
        ("up --image /no/such.tar", "No such file"),
        ("up -f /no/such.yaml", "/no/such.yaml"),
        ("down --timeout soon", "must be a duration"),
        ("run --nodes 0", "a command must follow"),
        ("list -o xml", "can only be json"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(coracle, words, message):
    result = coracle.run(*words.split())
    assert result.returncode == 2
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert coracle.list() == []


def test_options_may_come_before_the_command(coracle):
    coracle("--nodes", "0", "--offline", "up", "early")
    assert '"early"' in coracle("-o", "json", "list")


def test_a_missing_cluster_fails_except_to_delete(coracle):
    for command in "down", "logs", "kubeconfig", "shell":
        result = coracle.run(command, "absent")
        assert result.returncode == 1 and 'no cluster "absent"' in result.stderr
    coracle("delete", "absent")


def test_the_home_is_private_and_must_be_ones_own(coracle):
    coracle.list()
    assert coracle.home.stat().st_mode & 0o777 == 0o700
    if os.geteuid() == 0:
        other = coracle.folder / "other"
        other.mkdir()
        os.chown(other, 65534, 65534)
        assert "another user" in coracle.run("list", env={"CORACLE_HOME": str(other)}).stderr


def test_a_folder_that_is_no_cluster_is_never_removed(coracle):
    precious = coracle.home / "clusters/prod/notes.txt"
    precious.parent.mkdir(parents=True)
    precious.write_text("mine")
    assert coracle.run("up", "prod", "--nodes=0", "--offline").returncode == 1
    coracle("delete", "prod")
    assert precious.read_text() == "mine"
