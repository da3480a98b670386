"""Images made in memory, as archives or in a registry that the test starts."""

import contextlib
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
import urllib.request

from harness.wait import wait_until

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image."


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def entry(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def tar(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


class Image:
    """An image of these layers (each a plain tar). `blobs` has it in OCI's form, behind a two-platform index."""

    def __init__(self, *layers, compress=gzip.compress, **config):
        self.layers, self.blobs = layers, {}
        rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
        self.config = json.dumps(
            {"architecture": ARCHITECTURE, "os": "linux", "config": config, "rootfs": rootfs}
        ).encode()
        foreign, own = self._manifest(b"{}", []), self._manifest(self.config, map(compress, layers))
        manifests = [
            foreign | {"platform": {"os": "linux", "architecture": "s390x"}},
            own | {"platform": {"os": "linux", "architecture": ARCHITECTURE}},
        ]
        self.index = self._document("index.v1+json", manifests=manifests)

    def _blob(self, kind, data):
        self.blobs[digest(data)] = OCI + kind, data
        return {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}

    def _document(self, kind, **fields):
        return self._blob(kind, json.dumps({"schemaVersion": 2, "mediaType": OCI + kind, **fields}).encode())

    def _manifest(self, config, layers):
        described = [self._blob("layer.v1.tar+gzip", layer) for layer in layers]
        return self._document("manifest.v1+json", config=self._blob("config.v1+json", config), layers=described)

    def docker_archive(self, *tags):
        names = [f"{i}/layer.tar" for i in range(len(self.layers))]
        manifest = json.dumps([{"Config": "config.json", "RepoTags": tags, "Layers": names}]).encode()
        return tar(*map(entry, names, self.layers), entry("config.json", self.config), entry("manifest.json", manifest))

    def oci_archive(self, name):
        index = {"schemaVersion": 2, "manifests": [self.index | {"annotations": {"io.containerd.image.name": name}}]}
        blobs = [entry("blobs/" + key.replace(":", "/"), data) for key, (_, data) in self.blobs.items()]
        return tar(*blobs, entry("index.json", json.dumps(index).encode()))


class Registry:
    """Debian's docker-registry on loopback."""

    def __init__(self, host):
        self.host = host

    def _send(self, method, url, data=b"", kind="application/octet-stream"):
        request = urllib.request.Request(url, data, {"Content-Type": kind}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.headers["Location"]

    def push(self, image, repository, tag="latest"):
        """Returns the image's reference."""
        base = f"http://{self.host}/v2/{repository}"
        for key, (kind, data) in image.blobs.items():
            if "manifest" in kind or "index" in kind:
                self._send("PUT", f"{base}/manifests/{tag if 'index' in kind else key}", data, kind)
            else:
                self._send("PUT", self._send("POST", f"{base}/blobs/uploads/") + f"&digest={key}", data)
        return f"{self.host}/{repository}:{tag}"


@contextlib.contextmanager
def running_registry(folder, **settings):
    config, log = folder / "registry.json", folder / "registry.log"
    storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
    config.write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": "127.0.0.1:0"}, **settings}))
    with (
        log.open("w") as output,
        subprocess.Popen(["docker-registry", "serve", config], stdout=output, stderr=output) as process,
    ):
        try:
            yield Registry(wait_until(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))[1])
        finally:
            process.kill()
