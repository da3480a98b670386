"""Who a request is from: certificates, tokens and impersonation."""

import base64
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from harness import condition, obj, pod, wait_until
from harness.csr import issue_certificate, request_certificate

AUTHENTICATION = "authentication.k8s.io/v1"
WHOAMI = f"/apis/{AUTHENTICATION}/selfsubjectreviews"


def ask_who(client):
    return client.request("POST", WHOAMI, {"apiVersion": AUTHENTICATION, "kind": "SelfSubjectReview"})


def whoami(client):
    return ask_who(client).checked()["status"]["userInfo"]


def review(api, token, **spec):
    body = {"apiVersion": AUTHENTICATION, "kind": "TokenReview", "spec": {"token": token, **spec}}
    return api.request("POST", f"/apis/{AUTHENTICATION}/tokenreviews", body).checked()["status"]


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


@pytest.fixture
def robot(api):
    return api.create(obj("v1", "ServiceAccount", "robot"))


def test_a_bad_credential_is_refused_rather_than_anonymous(api, certificate):
    assert api.anonymous().request("GET", "/version").status == 200
    assert api.with_token("nonsense").request("GET", "/version").status == 401
    foreign = api.with_certificate(certificate.cert.read_bytes(), certificate.key.read_bytes())
    assert foreign.request("GET", "/api").status in (401, 403)  # 403: the client keeps it back


def test_only_the_front_proxy_may_name_the_user(api):
    claim = {"X-Remote-User": "someone", "X-Remote-Group": "system:masters"}
    assert api.anonymous().request("GET", "/api", headers=claim).status == 403
    assert whoami(api.but(headers=claim)) == whoami(api)


def test_a_token_stands_for_its_account(api, kubectl, robot):
    client = api.with_token(kubectl("create", "token", "robot").strip())
    user = whoami(client)
    assert user["username"] == f"system:serviceaccount:{api.namespace}:robot"
    assert user["uid"] == robot["metadata"]["uid"]
    assert user["groups"] == [
        "system:serviceaccounts",
        f"system:serviceaccounts:{api.namespace}",
        "system:authenticated",
    ]


def test_a_deleted_pods_token_stops_working(api, kubectl, robot):
    api.create(pod("p", serviceAccountName="robot", schedulerName="nobody"))
    client = api.with_token(
        kubectl("create", "token", "robot", "--bound-object-kind=Pod", "--bound-object-name=p").strip()
    )
    assert whoami(client)["extra"]["authentication.kubernetes.io/pod-name"] == ["p"]
    api.delete("pods/p")
    wait_until(lambda: ask_who(client).status == 401)


def test_a_token_is_good_only_for_its_audience(api, kubectl, robot):
    token = kubectl("create", "token", "robot", "--audience=vault").strip()
    assert ask_who(api.with_token(token)).status == 401
    assert review(api, token, audiences=["other", "vault"])["audiences"] == ["vault"]
    assert review(api, token, audiences=["other"]) == {
        "user": {},
        "error": '[invalid bearer token, token audiences ["vault"] is invalid for the target audiences ["other"]]',
    }


def test_bad_token_requests_are_explained(api, kubectl, robot):
    api.create(pod("p", schedulerName="nobody"))
    for options, message in [
        (["--duration=5m"], "may not specify a duration less than 10 minutes"),
        (["--bound-object-kind=Secret", "--bound-object-name=s"], 'secrets "s" not found'),
        (["--bound-object-kind=Pod", "--bound-object-name=p"], "to pod running with different serviceaccount name"),
    ]:
        assert message in kubectl.run("create", "token", "robot", *options).stderr


def test_the_published_key_verifies_tokens(api, kubectl, robot):
    token = kubectl("create", "token", "robot").strip()
    header, claims, signature = map(decode, token.split("."))
    client = api.with_token(token)
    assert client.get("/.well-known/openid-configuration")["issuer"] == json.loads(claims)["iss"]
    (key,) = (key for key in client.get("/openid/v1/jwks")["keys"] if key["kid"] == json.loads(header)["kid"])
    public = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\4" + decode(key["x"]) + decode(key["y"]))
    der = utils.encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
    public.verify(der, token.rpartition(".")[0].encode(), ec.ECDSA(hashes.SHA256()))


def test_a_token_secret_is_filled_in_and_goes_with_its_account(api, robot):
    metadata = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
    api.create(obj("v1", "Secret", "legacy", metadata, type="kubernetes.io/service-account-token"))
    data = wait_until(lambda: api.get("secrets/legacy")["data"])
    assert sorted(data) == ["ca.crt", "namespace", "token"]
    assert whoami(api.with_token(base64.b64decode(data["token"]).decode()))["uid"] == robot["metadata"]["uid"]
    api.delete("serviceaccounts/robot")
    wait_until(lambda: not api.exists("secrets/legacy"))


def test_impersonation_takes_permission_for_each_part(api, kubectl, robot):
    headers = {
        "Impersonate-User": "ann",
        "Impersonate-Group": "a",
        "Impersonate-Uid": "7",
        "Impersonate-Extra-X%2Fy": "z",
    }
    assert whoami(api.but(headers=headers)) == {
        "username": "ann",
        "uid": "7",
        "groups": ["a", "system:authenticated"],
        "extra": {"x/y": ["z"]},
    }

    kubectl("create", "role", "act", "--verb=impersonate", "--resource=serviceaccounts")
    kubectl("create", "rolebinding", "act", "--role=act", f"--serviceaccount={api.namespace}:robot")
    client = api.with_token(kubectl("create", "token", "robot").strip())
    other = {**client.headers, "Impersonate-User": f"system:serviceaccount:{api.namespace}:other"}
    wait_until(lambda: ask_who(client.but(headers=other)).status == 201)
    assert "system:serviceaccounts" in whoami(client.but(headers=other))["groups"]
    refusal = ask_who(client.but(headers={**other, "Impersonate-Group": "system:masters"}))
    assert refusal.message.startswith('groups "system:masters" is forbidden: User "system:serviceaccount:')


def test_an_approved_request_gives_a_working_certificate(api, kubectl):
    pem, key = issue_certificate(api, kubectl, "CN=carol,O=team")
    user = whoami(api.with_certificate(pem, key))
    assert (user["username"], user["groups"]) == ("carol", ["team", "system:authenticated"])
    issued = x509.load_pem_x509_certificate(pem)
    assert (issued.not_valid_after_utc - issued.not_valid_before_utc).total_seconds() == 3600 + 300


@pytest.mark.coracle_only  # upstream reads this attribute, but its signer drops it
def test_a_certificate_may_carry_a_uid(api, kubectl):
    client = api.with_certificate(*issue_certificate(api, kubectl, "CN=carol,1.3.6.1.4.1.57683.2=42"))
    assert whoami(client)["uid"] == "42"


def test_the_signer_refuses_a_usage_that_is_not_a_clients(api, kubectl):
    csr, _ = request_certificate(api, "CN=carol", usages=["client auth", "cert sign"])
    kubectl("certificate", "approve", csr["metadata"]["name"])
    failure = wait_until(lambda: condition(api.get(csr), "Failed"))
    assert failure["message"] == "invalid usage for client certificate: cert sign"


def test_a_nodes_request_is_approved_if_rbac_allows_it(api):
    csr, _ = request_certificate(api, "CN=system:node:n,O=system:nodes", "kube-apiserver-client-kubelet")
    wait_until(lambda: api.get(csr)["status"]["certificate"])
    assert condition(api.get(csr), "Approved")["reason"] == "AutoApproved"
