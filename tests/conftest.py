"""Fixtures for the black-box tests. docs/contributing.md says how to run and write them."""

import os
from pathlib import Path

import pytest

from harness import obj, unique, wait, wait_until
from harness.cluster import ROOT, Cluster, Coracle, Kubectl, Upstream, run
from harness.machines import Lan
from harness.pki import Certificate
from harness.webhook import WebhookServer


def pytest_addoption(parser):
    parser.addoption("--coracle", type=Path, default=ROOT / "build/coracle", help="the program under test")
    parser.addoption("--upstream", action="store_true", help="start real Kubernetes, and test that instead")
    parser.addoption("--kubeconfig", type=Path, help="test this running upstream cluster instead; it is disturbed")
    parser.addoption("--patience", type=float, default=1, help="multiply the time allowed for each wait and command")


def pytest_configure(config):
    wait.patience = config.option.patience
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ["PATH"] = f"{cache}/coracle-dev/bin:{os.environ['PATH']}"  # where tools/setup puts kubectl and Helm


def pytest_collection_modifyitems(config, items):
    if config.option.upstream or config.option.kubeconfig:
        for item in items:
            if item.get_closest_marker("coracle_only") or "coracle" in item.fixturenames:
                item.add_marker(pytest.mark.skip(reason="only coracle does this"))


@pytest.fixture(scope="session")
def busybox_image(tmp_path_factory):
    """An archive of the image busybox:local, which is also busybox:latest."""
    archive = tmp_path_factory.mktemp("image") / "busybox.tar"
    run(ROOT / "tools/busybox-image", archive)
    return archive


def shared_cluster(request, nodes):
    option = request.config.option
    if option.kubeconfig:
        yield Cluster(option.kubeconfig)
    elif option.upstream:
        upstream = Upstream(request.getfixturevalue("tmp_path_factory").mktemp("upstream"), with_node=nodes > 0)
        request.addfinalizer(upstream.close)
        yield upstream
    else:
        coracle = Coracle(option.coracle.resolve())
        request.addfinalizer(coracle.close)
        if nodes:
            coracle("image", "load", request.getfixturevalue("busybox_image"))
        yield coracle.up(nodes=nodes)


@pytest.fixture(scope="session")
def control_plane(request):
    yield from shared_cluster(request, nodes=0)


@pytest.fixture(scope="session")
def cluster_with_node(request):
    yield from shared_cluster(request, nodes=1)


@pytest.fixture
def cluster(request):
    """This worker's shared cluster, which runs one test at a time. Under tests/api and tests/clients it has no node."""
    needs_no_node = request.path.parent.name in ("api", "clients")
    return request.getfixturevalue("control_plane" if needs_no_node else "cluster_with_node")


@pytest.fixture
def namespace(cluster):
    """The name of a new namespace that can take a pod."""
    name = unique("test")
    cluster.api.create(obj("v1", "Namespace", name))
    wait_until(lambda: cluster.api.exists(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
    yield name
    cluster.api.request("DELETE", f"/api/v1/namespaces/{name}")


@pytest.fixture
def api(cluster, namespace):
    """An administrator's Api in the test's namespace. Cluster-wide objects that it creates are deleted afterwards."""
    client = cluster.api.but(namespace=namespace, leftovers=[])
    yield client
    for path in reversed(client.leftovers):
        client.request("DELETE", path)


@pytest.fixture
def kubectl(cluster, namespace):
    """kubectl as an administrator, in the test's namespace."""
    return Kubectl(cluster.kubeconfig, namespace)


@pytest.fixture
def coracle(request):
    """The program with an empty CORACLE_HOME of the test's own. Its clusters are deleted afterwards."""
    program = Coracle(request.config.option.coracle.resolve())
    yield program
    program.close()


@pytest.fixture
def new_cluster(coracle, busybox_image):
    """new_cluster(*options_of_up, nodes=1) starts a cluster for this test alone, with busybox."""

    def start(*args, nodes=1, **options):
        if nodes:
            coracle("image", "load", busybox_image)
        return coracle.up(*args, nodes=nodes, **options)

    return start


@pytest.fixture
def lan(request):
    """A network of the test's own, on which it runs. lan.machine() adds a machine."""
    if request.config.option.upstream or request.config.option.kubeconfig:
        pytest.skip("only coracle does this")
    with Lan(request.config.option.coracle.resolve()) as network:
        yield network


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed Certificate for 127.0.0.1 and localhost."""
    return Certificate(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def webhook_server(certificate):
    with WebhookServer(certificate) as server:
        yield server
        server.shutdown()
