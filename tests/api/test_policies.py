"""ValidatingAdmissionPolicy. Each binding reaches only the test's own namespace."""

from harness import obj, unique, wait_until

ADMISSION = "admissionregistration.k8s.io/v1"
CONFIG_MAPS = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}


def install(api, actions=("Deny",), binding=None, **spec):
    name = unique("policy")
    spec["matchConstraints"] = {"resourceRules": [CONFIG_MAPS], "objectSelector": {"matchLabels": {"tried": "yes"}}}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}}
    bound = {"policyName": name, "validationActions": list(actions), "matchResources": here, **(binding or {})}
    policy = api.create(obj(ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec))
    api.create(obj(ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=bound))
    return policy


def attempt(api, name="trial", **data):
    return api.try_create(obj("v1", "ConfigMap", name, {"labels": {"tried": "yes"}}, data=data), dryRun="All")


def test_a_policy_denies_with_its_parameters_variables_and_message(api):
    policy = install(
        api,
        binding={"paramRef": {"name": "limits", "parameterNotFoundAction": "Deny"}},
        paramKind={"apiVersion": "v1", "kind": "ConfigMap"},
        matchConditions=[{"name": "not-exempt", "expression": "request.name != 'exempt'"}],
        variables=[{"name": "most", "expression": "int(params.data.most)"}],
        validations=[
            {"expression": "authorizer.requestResource.check('delete').allowed()"},
            {
                "expression": "int(object.data.size) <= variables.most",
                "messageExpression": "'at most %d in %s'.format([variables.most, namespaceObject.metadata.name])",
                "reason": "Forbidden",
            },
        ],
    )
    wait_until(lambda: "no params found for policy binding" in attempt(api, size="1").message)
    api.create(obj("v1", "ConfigMap", "limits", data={"most": "5"}))
    wait_until(lambda: attempt(api, size="5").status == 201)
    name, refusal = policy["metadata"]["name"], attempt(api, size="6")
    assert (refusal.status, refusal.message) == (
        403,
        f"configmaps \"trial\" is forbidden: ValidatingAdmissionPolicy '{name}' with binding '{name}' denied request: "
        f"at most 5 in {api.namespace}",
    )
    assert attempt(api, "exempt", size="6").status == 201
    broken = attempt(api, other="6")
    assert broken.status == 422
    assert broken.message.endswith("resulted in error: no such key: size")


def test_a_warning_lets_the_request_through_and_errors_can_be_ignored(api):
    validations = [{"expression": "object.data.absent == ''"}, {"expression": "object.data.size == '1'"}]
    name = install(api, ["Warn"], failurePolicy="Ignore", validations=validations)["metadata"]["name"]
    assert wait_until(lambda: attempt(api, size="2").warnings) == [
        f"Validation failed for ValidatingAdmissionPolicy '{name}' with binding '{name}': "
        "failed expression: object.data.size == '1'"
    ]
    assert attempt(api, size="2").status == 201


def test_the_status_names_fields_that_the_matched_kind_lacks(api):
    policy = install(api, validations=[{"expression": "has(object.data)"}, {"expression": "object.spec == 1"}])
    [found] = wait_until(lambda: api.get(policy)["status"]["typeChecking"]["expressionWarnings"])
    assert found["fieldRef"] == "spec.validations[1].expression"
    assert found["warning"].startswith("/v1, Kind=ConfigMap: ERROR: <input>:1:7: undefined field 'spec'")
