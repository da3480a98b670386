"""Pods that answer with their names, and ways to ask them."""

from harness.objects import condition, obj, pod
from harness.wait import wait_until

SERVE = "hostname >/var/www/index.html; httpd -h /var/www -p 8080; httpd -h /var/www -p 9090; sleep 3600"


def web_pods(api, *names, labels=None, ports=(), **spec):
    """Starts pods that serve their hostname on ports 8080, named `web`, and 9090. Returns their addresses."""
    container = {"ports": [{"name": "web", "containerPort": 8080}, *ports]}
    for name in names:
        api.create(pod(name, SERVE, {"labels": {"name": name, **(labels or {})}}, container, **spec))
    for name in names:
        wait_until(lambda name=name: condition(api.get(f"pods/{name}"), "Ready")["status"] == "True")
    return [api.get(f"pods/{name}")["status"]["podIP"] for name in names]


def service(name, selector, **spec):
    ports = [{"name": "http", "port": 80, "targetPort": "web"}]
    return obj("v1", "Service", name, spec={"selector": selector, "ports": ports, **spec})


def fetch(kubectl, source, target, times=1, patience=2):
    """What pod `source` gets from http://target, as a set: hostnames, "refused" and "silence"."""
    # busybox's own `timeout` knows only whole seconds.
    once = f"wget -qO- http://{target} 2>&1 & p=$!; (sleep {patience}; kill $p) >/dev/null 2>&1 & wait $p || true"
    output = kubectl("exec", source, "--", "sh", "-c", f"for i in $(seq {times}); do {once}; done")
    lines = {line for line in output.splitlines() if line and line != "Terminated"}
    return {"refused" if "refused" in line else line for line in lines} or {"silence"}
