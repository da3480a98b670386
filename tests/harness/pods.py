"""Running pods, and seeing what became of them."""

from harness.objects import condition, pod
from harness.wait import wait_until

# A shell that is process 1 ignores SIGTERM unless it has a trap, and runs traps only between commands.
IDLE = "trap 'exit 0' TERM; sleep 3600 & wait"


def container(name, script=IDLE, **fields):
    return {"name": name, "image": "busybox:local", "command": ["sh", "-c", script], **fields}


def wait_for(api, check, name="test", timeout=30):
    """Returns the pod once check(pod) is true."""

    def attempt():
        found = api.get(f"pods/{name}")
        assert check(found), found["status"]
        return found

    return wait_until(attempt, timeout)


def is_ready(thing):
    return condition(thing, "Ready").get("status") == "True"


def is_over(thing):
    return thing["status"]["phase"] in ("Succeeded", "Failed")


def status_of(thing, name="main"):
    lists = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return {status["name"]: status for key in lists for status in thing["status"].get(key, [])}[name]


def waiting(api, *reasons, name="test"):
    """The waiting state of the main container, once it has one of these reasons."""
    found = wait_for(api, lambda p: status_of(p)["state"]["waiting"]["reason"] in reasons, name)
    return status_of(found)["state"]["waiting"]


def start(api, script=IDLE, name="test", **spec):
    """Creates a pod, and returns it once it is Ready."""
    api.create(pod(name, script, **spec))
    return wait_for(api, is_ready, name)


def finish(api, script, name="test", **spec):
    """Runs a pod once, and returns it when it is over."""
    api.create(pod(name, script, restartPolicy="Never", **spec))
    return wait_for(api, is_over, name)


def log(api, name="test", **query):
    with api.open("GET", f"pods/{name}/log", **query) as response:
        text = response.read().decode()
        assert response.status == 200, text
        return text


def output(api, script, name="test", **spec):
    """What a pod that succeeds prints."""
    over = finish(api, script, name, **spec)
    text = log(api, name, container="main")
    assert over["status"]["phase"] == "Succeeded", text
    return text


def event(api, reason):
    """The message of an Event with this reason, once there is one."""
    return wait_until(
        lambda: api.list("/api/v1/namespaces/" + api.namespace + "/events", fieldSelector=f"reason={reason}")
    )[0]["message"]
