"""Published operators, unmodified. Each file's tests share one cluster; docs/operators.md lists the inputs."""

import pytest

from harness.cluster import Coracle
from harness.operators import PATIENCE, folder, manifest, wait_for_health


@pytest.fixture(scope="session")
def stocked(request):
    """The program, with every archive of OPERATOR_IMAGES loaded."""
    archives = sorted(folder("OPERATOR_IMAGES").glob("*.tar"))
    coracle = Coracle(request.config.option.coracle.resolve())
    request.addfinalizer(coracle.close)
    for archive in archives:
        coracle("image", "load", archive, timeout=PATIENCE)
    return coracle


@pytest.fixture(scope="module")
def cluster(request, stocked):
    """A healthy cluster with the file's PROJECTS installed in order."""
    manifests = [manifest(stocked, project) for project in request.module.PROJECTS]
    cluster = stocked.up()
    request.addfinalizer(lambda: stocked("delete", cluster.name))
    for path in manifests:
        cluster.up("-f", path)
        wait_for_health(cluster)
    return cluster
