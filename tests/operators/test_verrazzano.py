"""Verrazzano's platform operator and its webhook start. An install needs an older Kubernetes and 83 more images."""

from harness import obj
from harness.operators import assert_no_alarm, is_ready

PROJECTS = ["verrazzano"]


def test_the_operator_and_its_webhook_pass_their_init_containers_and_are_ready(cluster):
    pods = cluster.api.but(namespace="verrazzano-install").list("pods")
    apps = {pod["metadata"]["labels"]["app"] for pod in pods}
    assert apps == {"verrazzano-platform-operator", "verrazzano-platform-operator-webhook"}
    for pod in pods:
        assert is_ready(pod)
        assert {status["state"]["terminated"]["exitCode"] for status in pod["status"]["initContainerStatuses"]} == {0}
    assert_no_alarm(cluster)


def test_its_webhook_refuses_this_version_of_kubernetes(cluster):
    reply = cluster.api.try_create(obj("install.verrazzano.io/v1beta1", "Verrazzano", "trial", spec={"profile": "dev"}))
    assert "denied the request" in reply.message and "1.34" in reply.message
