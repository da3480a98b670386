"""Certificates from the cluster's own signers."""

import base64

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.objects import obj, unique
from harness.wait import wait_until


def request_certificate(api, subject, signer="kube-apiserver-client", usages=None, address=None):
    """Creates a CertificateSigningRequest for an hour. Returns it, and its private key in PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    if address:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(address)]), critical=False)
    spec = {
        "request": base64.b64encode(builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)).decode(),
        "signerName": f"kubernetes.io/{signer}",
        "usages": usages or ["digital signature", "server auth" if address else "client auth"],
        "expirationSeconds": 3600,
    }
    csr = api.create(obj("certificates.k8s.io/v1", "CertificateSigningRequest", unique("csr"), spec=spec))
    return csr, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def issue_certificate(api, kubectl, subject, **options):
    """Requests and approves one. Returns the certificate and its key in PEM."""
    csr, key = request_certificate(api, subject, **options)
    kubectl("certificate", "approve", csr["metadata"]["name"])
    return base64.b64decode(wait_until(lambda: api.get(csr)["status"]["certificate"])), key
