"""Three servers and three etcd members under constant writes, each killed and cut off in turn."""

import http.client
import itertools
import threading
import time

import pytest

from harness import obj, wait_until
from harness.api import ApiError
from harness.network import web_pods
from harness.pki import Certificate

LOST = (OSError, http.client.HTTPException, ApiError, ValueError)
CONFIG_MAPS = "/api/v1/namespaces/load/configmaps"


def revision(thing):
    return int(thing["metadata"]["resourceVersion"])


class Load:
    """A writer, a reader and a watcher for each server. A watcher whose server fails resumes on the next."""

    def __init__(self, apis):
        self.apis, self.running, self.faults = apis, True, []
        self.acknowledged, self.newest, self.written_at = {}, 0, [0.0] * len(apis)
        self.events = [[] for _ in apis]
        self.start = revision(apis[0].get(CONFIG_MAPS))
        for work, index in itertools.product([self.write, self.read, self.watch], range(len(apis))):
            threading.Thread(target=work, args=[index], daemon=True).start()

    def attempts(self):
        for count in itertools.count():
            time.sleep(0.1)
            if not self.running:
                return
            yield count

    def write(self, index):
        for count in self.attempts():
            name, began = f"w{index}-{count}", time.monotonic()
            try:
                made = self.apis[index].request("POST", CONFIG_MAPS, obj("v1", "ConfigMap", name)).checked()
            except LOST:
                continue
            self.acknowledged[name] = revision(made)
            self.newest, self.written_at[index] = max(self.newest, revision(made)), began

    def read(self, index):
        for _ in self.attempts():
            floor = self.newest
            try:
                seen = revision(self.apis[index].get(CONFIG_MAPS, limit=1))
            except LOST:
                continue
            if seen < floor:
                self.faults.append(f"server {index} was at {seen} after {floor} had been seen")
            self.newest = max(self.newest, seen)

    def watch(self, index):
        at = self.start
        for count in self.attempts():
            api = self.apis[(index + count) % len(self.apis)]
            try:
                with api.watch(CONFIG_MAPS, resourceVersion=at, timeoutSeconds=5) as events:
                    for event in events:
                        if event["type"] == "ERROR":
                            break
                        at = revision(event["object"])
                        self.events[index].append((at, event["object"]["metadata"]["name"]))
            except LOST:
                continue

    def await_writes(self, indexes, timeout):
        since = time.monotonic()
        wait_until(lambda: all(self.written_at[index] > since for index in indexes), timeout)
        print(f"writes resumed after {time.monotonic() - since:.1f} s")


@pytest.mark.timeout(600)
def test_nothing_is_lost_as_servers_and_members_fail(lan, busybox_image, tmp_path):
    servers, worker = [lan.machine() for _ in range(3)], lan.machine()
    certificate = Certificate(tmp_path, ",".join(f"IP:{server.address}" for server in servers))
    servers[0].serve("--nodes", 0, *lan.etcd(servers, certificate))
    for server in servers[1:]:
        server.join(servers[0], "--server", "--nodes", 0)
    worker("image", "load", busybox_image)
    worker.join(servers[0])
    apis = [server.cluster().api.but(timeout=7) for server in servers]
    apis[0].create(obj("v1", "Namespace", "load"))
    wait_until(lambda: apis[0].exists(f"{CONFIG_MAPS}/kube-root-ca.crt"))
    load = Load(apis)
    everyone = range(len(servers))

    def check_the_rest(index, name):
        """Writes resume; and a pod is scheduled and run, which takes a leader and a worker that has a server."""
        others = [other for other in everyone if other != index]
        load.await_writes(others, timeout=10)
        web_pods(apis[others[0]].but(timeout=40), f"{name}-{index}")

    try:
        for index, (server, member) in enumerate(zip(servers, lan.members, strict=True)):
            member.kill()
            load.await_writes(everyone, timeout=10)
            member.start()
            wait_until(member.is_healthy)

            server.kill_server()
            check_the_rest(index, "killed")
            server("up")

            server.plug(False)
            check_the_rest(index, "parted")
            server.plug(True)
            wait_until(member.is_healthy)
            load.await_writes(everyone, timeout=30)
        written = dict(load.acknowledged)
        last = max(written.values())
        wait_until(lambda: all(events[-1][0] >= last for events in load.events))
    finally:
        load.running = False

    assert load.faults == []
    for api, events in zip(apis, load.events, strict=True):
        stored = {item["metadata"]["name"]: revision(item) for item in api.get(CONFIG_MAPS)["items"]}
        assert written.items() <= stored.items()
        history = sorted((at, name) for name, at in stored.items() if load.start < at <= last)
        assert [event for event in events if event[0] <= last] == history
