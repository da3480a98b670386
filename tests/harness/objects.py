"""Short ways to write and read API objects."""

import uuid


def unique(prefix):
    """A name that no other test uses, for cluster-wide objects."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def obj(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def pod(name="test", script="sleep 3600", metadata=None, container=None, **spec):
    """A busybox pod that runs a shell script. `container` and keywords add to its container and spec."""
    main = {"name": "main", "image": "busybox:local", "command": ["sh", "-c", script], **(container or {})}
    return obj("v1", "Pod", name, metadata, spec={"containers": [main], "terminationGracePeriodSeconds": 1, **spec})


def condition(thing, kind):
    """The object's condition of that type, or {}."""
    return next((c for c in thing.get("status", {}).get("conditions") or [] if c["type"] == kind), {})
