"""ResourceQuota: admission and the controller."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MERGE, obj, pod, unique, wait_until


def limit(api, hard, **spec):
    api.create(obj("v1", "ResourceQuota", "quota", spec={"hard": hard, **spec}))
    wait_until(lambda: used(api).keys() == hard.keys())


def used(api):
    return api.get("resourcequotas/quota")["status"]["used"]


def sized(name, cpu, **spec):
    return pod(name, container={"resources": {"limits": {"cpu": cpu}}}, schedulerName="nobody", **spec)


def refusal(api, thing):
    return wait_until(lambda: api.try_create(thing, dryRun="All").message)


def test_pods_are_charged_refused_and_released(api):
    api.create(sized("before", "300m"))
    limit(api, {"pods": "5", "requests.cpu": "1", "limits.cpu": "2"})
    assert refusal(api, pod()).endswith(
        "failed quota: quota: must specify limits.cpu for: main; requests.cpu for: main"
    )
    api.create(sized("a", "500m"))
    wait_until(lambda: used(api) == {"pods": "2", "requests.cpu": "800m", "limits.cpu": "800m"})
    assert refusal(api, sized("b", "500m")) == (
        'pods "b" is forbidden: exceeded quota: quota, requested: requests.cpu=500m, used: requests.cpu=800m, '
        "limited: requests.cpu=1"
    )
    api.delete("pods/a")
    api.patch("pods/before/status", {"status": {"phase": "Succeeded"}})
    wait_until(lambda: used(api) == {"pods": "0", "requests.cpu": "0", "limits.cpu": "0"})


def test_a_dry_run_is_not_charged(api):
    limit(api, {"secrets": "1"})
    api.create(obj("v1", "Secret", "a"), dryRun="All")
    assert used(api) == {"secrets": "0"}


def test_writes_that_race_cannot_pass_the_limit(api):
    limit(api, {"pods": "5", "cpu": "100"})
    refusal(api, pod())
    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(lambda i: api.try_create(sized(f"p{i}", "1")).status, range(12)))
    assert statuses.count(201) == len(api.list("pods")) == 5


def test_only_pods_in_scope_count(api):
    limit(api, {"pods": "0"}, scopes=["Terminating"])
    assert "exceeded quota" in refusal(api, sized("a", "1", activeDeadlineSeconds=60))
    api.create(sized("b", "1"))
    assert used(api) == {"pods": "0"}


def test_a_service_is_charged_for_what_an_update_adds(api):
    limit(api, {"services": "1", "services.nodeports": "1"})
    service = api.create(
        obj("v1", "Service", "web", spec={"ports": [{"name": "a", "port": 1}, {"name": "b", "port": 2}]})
    )
    wait_until(lambda: used(api) == {"services": "1", "services.nodeports": "0"})
    assert api.request("PATCH", service, {"spec": {"type": "NodePort"}}, MERGE).message.endswith(
        "requested: services.nodeports=2, used: services.nodeports=0, limited: services.nodeports=1"
    )


def test_storage_is_counted_by_class(api):
    by_class = "gold.storageclass.storage.k8s.io/requests.storage"
    limit(api, {"requests.storage": "10Gi", by_class: "5Gi"})
    for name in "gold", "tin":
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": name,
            "resources": {"requests": {"storage": "3Gi"}},
        }
        api.create(obj("v1", "PersistentVolumeClaim", name, spec=spec))
    wait_until(lambda: used(api) == {"requests.storage": "6Gi", by_class: "3Gi"})


@pytest.mark.coracle_only  # upstream gets there too, but looks for new resources only every 30 s
def test_custom_resources_are_counted_from_when_they_are_defined(api):
    group = unique("quota") + ".example.com"
    api.create(obj("v1", "ResourceQuota", "quota", spec={"hard": {f"count/widgets.{group}": "1"}}))
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [version],
    }
    api.create(obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=spec))
    wait_until(lambda: used(api))
    first = api.create(obj(f"{group}/v1", "Widget", "a"))
    assert "exceeded quota" in api.try_create(obj(f"{group}/v1", "Widget", "b")).message
    api.delete(first)
    wait_until(lambda: api.create(obj(f"{group}/v1", "Widget", "b")), timeout=5)
