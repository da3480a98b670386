"""Custom resources for a test."""

from harness.objects import obj, unique
from harness.wait import wait_until


def define_widgets(api, spec, versions=("v1",), **version_fields):
    """Serves Widget in a new group, with this schema for its spec. Returns the group."""
    group = unique("widgets") + ".example.com"
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}
    definition = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": name, "served": True, "storage": name == versions[0], "schema": schema, **version_fields}
            for name in versions
        ],
    }
    api.create(obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=definition))
    for name in versions:
        wait_until(
            lambda name=name: api.exists(f"/apis/{group}/{name}") and api.exists(f"/apis/{group}/{name}/widgets")
        )
    return group
