"""Images that the node pulls from a registry on loopback, and how long it keeps them."""

import base64
import json
from pathlib import Path

from harness import obj, pod, wait_until
from harness.images import Image, entry, running_registry, tar
from harness.pods import event, is_ready, status_of, wait_for, waiting

# me:secret, as bcrypt at its lowest cost.
HTPASSWD = "me:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"


def test_a_pull_backs_off_without_its_secret_and_the_image_is_kept_while_a_pod_has_it(coracle, tmp_path):
    image = Image(tar(entry("busybox", Path("/bin/busybox").read_bytes(), mode=0o755)), compress=bytes)
    with running_registry(tmp_path) as registry:
        registry.push(image, "team/app", "v1")
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    with running_registry(
        tmp_path, auth={"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    ) as registry:
        api = coracle.up(offline=False).api.but(namespace="default")
        reference = f"{registry.host}/team/app:v1"
        main = {"image": reference, "command": ["/busybox", "sleep", "3600"]}
        spec = {"container": main, "hostNetwork": True, "terminationGracePeriodSeconds": 0}

        api.create(pod("stranger", imagePullSecrets=[{"name": "absent"}], **spec))
        assert "(absent)" in event(api, "FailedToRetrieveImagePullSecret")
        message = waiting(api, "ImagePullBackOff", name="stranger")["message"]
        assert message.startswith(f'Back-off pulling image "{reference}": ErrImagePull:') and "denied" in message
        api.delete("pods/stranger")

        login = json.dumps({"auths": {registry.host: {"auth": base64.b64encode(b"me:secret").decode()}}})
        kind = "kubernetes.io/dockerconfigjson"
        api.create(obj("v1", "Secret", "login", type=kind, stringData={".dockerconfigjson": login}))
        api.create(pod(imagePullSecrets=[{"name": "login"}], **spec))
        assert status_of(wait_for(api, is_ready))["imageID"] == f"{registry.host}/team/app@{image.index['digest']}"

    def kept():
        coracle("image", "prune")
        return list(coracle.home.glob("**/layers/*/busybox"))

    coracle("image", "remove", reference)
    assert kept()
    api.delete("pods/test")
    wait_until(lambda: not kept())
