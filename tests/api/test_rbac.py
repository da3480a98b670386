"""What a user may do, and may grant."""

import pytest

from harness import obj, pod, unique, wait_until

RBAC = "rbac.authorization.k8s.io"
AUTHORIZATION = "authorization.k8s.io/v1"


def rule(verbs, resources, group="", **more):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **more}


def role(name, *rules, kind="Role", **fields):
    return obj(f"{RBAC}/v1", kind, name, rules=list(rules), **fields)


def binding(name, role_name, user="ann", kind="Role"):
    reference = {"apiGroup": RBAC, "kind": kind, "name": role_name}
    return obj(f"{RBAC}/v1", "RoleBinding", name, roleRef=reference, subjects=[{"kind": "User", "name": user}])


def decide(api, user="ann", **attributes):
    spec = {"user": user, "resourceAttributes": {"namespace": api.namespace, **attributes}}
    body = {"apiVersion": AUTHORIZATION, "kind": "SubjectAccessReview", "spec": spec}
    return api.request("POST", f"/apis/{AUTHORIZATION}/subjectaccessreviews", body).checked()["status"]


def grant(api, *rules):
    """Gives the user ann these rules in the namespace, and returns a client that is her."""
    name = unique("grant")
    api.create(role(name, *rules, rule("get", name)))
    api.create(binding(name, name))
    wait_until(lambda: decide(api, verb="get", resource=name)["allowed"])
    return api.impersonating("ann")


def test_refusals_are_worded_as_clients_expect(api):
    ann = api.impersonating("ann")
    assert ann.request("GET", "deployments/web/scale").json == {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": 'deployments.apps "web" is forbidden: User "ann" cannot get resource "deployments/scale" '
        f'in API group "apps" in the namespace "{api.namespace}"',
        "reason": "Forbidden",
        "details": {"name": "web", "group": "apps", "kind": "deployments"},
        "code": 403,
    }
    assert ann.request("GET", "nodes").message.endswith(
        'cannot list resource "nodes" in API group "" at the cluster scope'
    )
    assert ann.request("GET", "/metrics").message == 'forbidden: User "ann" cannot get path "/metrics"'


def test_a_rule_grants_exactly_what_it_names(api):
    ann = grant(
        api, rule("get list", "configmaps", resourceNames=["one"]), rule("get", "*/status", "apps"), rule("get", "pods")
    )
    for allowed, attributes in [
        (True, {"resource": "configmaps", "name": "one"}),
        (False, {"resource": "configmaps", "name": "two"}),
        (False, {"resource": "configmaps"}),
        (False, {"resource": "configmaps", "name": "one", "namespace": "default"}),
        (True, {"group": "apps", "resource": "deployments", "subresource": "status"}),
        (False, {"group": "apps", "resource": "deployments"}),
        (False, {"resource": "pods", "subresource": "exec"}),
    ]:
        assert decide(api, verb="get", **attributes)["allowed"] == allowed, attributes
    assert ann.list("configmaps", fieldSelector="metadata.name=one") == []
    assert ann.request("GET", "configmaps").status == 403


def test_decisions_follow_changes_to_bindings_and_roles(api):
    def reason(user):
        return decide(api, user, verb="get", resource="pods").get("reason")

    api.create(binding("b", "r"))
    wait_until(lambda: reason("ann") == f'RBAC: role.{RBAC} "r" not found')
    api.create(role("r", rule("get", "pods")))
    wait_until(lambda: reason("ann") == f'RBAC: allowed by RoleBinding "b/{api.namespace}" of Role "r" to User "ann"')
    api.patch("rolebindings/b", {"subjects": [{"kind": "User", "name": "bob"}]})
    wait_until(lambda: not reason("ann") and reason("bob"))
    api.delete("rolebindings/b")
    wait_until(lambda: not reason("bob"))


def test_kubectl_tells_what_one_may_do(api, kubectl):
    grant(api, rule("get watch", "pods"))
    assert kubectl("auth", "can-i", "get", "pods", "--as=ann") == "yes\n"
    assert kubectl.run("auth", "can-i", "delete", "pods", "--as=ann").stdout == "no\n"
    rows = [line.split() for line in kubectl("auth", "can-i", "--list", "--as=ann").splitlines()]
    assert ["pods", "[]", "[]", "[get", "watch]"] in rows
    assert ["[/healthz]", "[]", "[get]"] in rows


def test_nobody_grants_what_they_lack(api):
    ann = grant(
        api, rule("create", "roles rolebindings", RBAC), rule("get", "pods"), rule("get", "secrets", resourceNames=[""])
    )
    ann.create(role("fine", rule("get", "pods", resourceNames=["p"])))
    ann.create(binding("fine", "fine", "bob"))
    assert ann.try_create(role("more", rule("get list delete", "pods"), rule("get", "secrets"))).message == (
        f'roles.{RBAC} "more" is forbidden: user "ann" (groups=["system:authenticated"]) is attempting to grant '
        "RBAC permissions not currently held:\n"
        '{APIGroups:[""], Resources:["pods"], Verbs:["list" "delete"]}\n'
        '{APIGroups:[""], Resources:["secrets"], Verbs:["get"]}'
    )
    assert ann.try_create(binding("view", "view", kind="ClusterRole")).status == 403

    grant(api, rule("escalate", "roles", RBAC), rule("bind", "clusterroles", RBAC, resourceNames=["view"]))
    ann.create(role("more", rule("*", "*")))
    ann.create(binding("view", "view", kind="ClusterRole"))
    assert ann.try_create(binding("more", "more")).status == 403


def test_an_aggregated_role_follows_the_roles_that_it_selects(api):
    label = {unique("part"): "true"}
    whole = api.create(
        role(unique("whole"), kind="ClusterRole", aggregationRule={"clusterRoleSelectors": [{"matchLabels": label}]})
    )
    part = api.create(role(unique("part"), rule("get", "pods"), kind="ClusterRole", metadata={"labels": label}))
    wait_until(lambda: api.get(whole)["rules"] == [rule("get", "pods")])
    api.patch(part, {"metadata": {"labels": None}})
    wait_until(lambda: not api.get(whole)["rules"])


def test_the_default_roles_are_there(api):
    api.create(binding("edit", "edit", kind="ClusterRole"))
    wait_until(lambda: decide(api, verb="list", group="apps", resource="deployments")["allowed"])
    assert decide(api, verb="create", resource="pods", subresource="exec")["allowed"]
    assert not decide(api, verb="create", group=RBAC, resource="roles")["allowed"]


@pytest.mark.coracle_only
def test_a_refusal_is_counted_in_an_event_on_the_pod(api, kubectl):
    api.create(pod("operator", serviceAccountName="default", schedulerName="nobody"))
    token = kubectl("create", "token", "default", "--bound-object-kind=Pod", "--bound-object-name=operator")
    for _ in range(3):
        assert api.with_token(token.strip()).request("GET", "/apis/discovery.k8s.io/v1/endpointslices").status == 403
    wait_until(lambda: [event["count"] for event in api.list("events")] == [3])
    line = kubectl("describe", "pod", "operator").splitlines()[-1]
    assert line.split()[:2] == ["Warning", "Forbidden"]
    assert line.endswith('cannot list resource "endpointslices" in API group "discovery.k8s.io" at the cluster scope')
