"""What is wrong with a request for a stream is said before any node is asked."""

import pytest

from harness import obj, pod

STREAMS = [
    "pods/two/log",
    "pods/two/exec",
    "pods/two/attach",
    "pods/two/portforward",
    "pods/two/proxy/x",
    "services/s/proxy/x",
    "nodes/n/proxy/pods",
]


@pytest.fixture
def two(api):
    """The pod `two`, with two containers and no node."""
    thing = pod("two", schedulerName="nobody")
    thing["spec"]["containers"].append({"name": "side", "image": "busybox:local"})
    return api.create(thing)


def test_streams_need_permission(api, two):
    for path in map(api.path, STREAMS):
        for stranger in (api.anonymous(), api.impersonating("stranger")):
            assert stranger.request("GET", path).status == 403, path


def test_bad_options_are_named(api, two):
    for target, query, status, message in [
        ("log", {}, 400, "a container name must be specified for pod two, choose one of: [main side]"),
        ("log", {"container": "x"}, 400, "container x is not valid for pod two"),
        (
            "log",
            {"tailLines": -1},
            422,
            'PodLogOptions "two" is invalid: tailLines: Invalid value: -1: must be greater than or equal to 0',
        ),
        ("log", {"limitBytes": "x"}, 400, 'strconv.ParseInt: parsing "x": invalid syntax'),
        ("exec", {"container": "main", "command": "true", "stdout": 1}, 400, "pod two does not have a host assigned"),
        ("portforward", {}, 400, "pod two does not have a host assigned"),
    ]:
        response = api.request("GET", f"pods/two/{target}", **query)
        assert (response.status, response.message) == (status, message)
    assert api.request("GET", "pods/two/log", container="main").status == 204


def test_the_proxy_refuses_a_loopback_address_written_into_a_status(api, two, webhook_server):
    port = webhook_server.server_address[1]
    api.patch("pods/two/status", {"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}})
    assert api.request("GET", f"pods/https:two:{port}/proxy/").message == "address not allowed"


def test_the_proxy_says_what_a_service_lacks(api):
    api.create(obj("v1", "Service", "s", spec={"selector": {"a": "b"}, "ports": [{"port": 80}]}))
    assert api.request("GET", "services/s:81/proxy/").message == 'no service port 81 found for service "s"'
    assert api.request("GET", "services/ftp:s:80/proxy/").message == 'invalid service request "ftp:s:80"'
