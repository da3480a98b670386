"""Throwaway certificates for the servers that tests start."""

import base64
import ssl

from harness.cluster import run


class Certificate:
    """A certificate in the files `cert` and `key`. Without an issuer it is self-signed, so also its own CA.

    All have one subject, and an issued one does not identify its issuer's key, just as Go would make it.
    """

    def __init__(self, folder, names="IP:127.0.0.1,DNS:localhost", issuer=None):
        self.cert, self.key = folder / "tls.crt", folder / "tls.key"
        leaf = "-addext", "authorityKeyIdentifier=none", "-addext", "basicConstraints=CA:FALSE"
        issued = ["-CA", issuer.cert, "-CAkey", issuer.key, *leaf] if issuer else []
        run(
            "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2",
            "-subj", "/CN=test", "-addext", f"subjectAltName={names}", "-out", self.cert, "-keyout", self.key,
            *issued,
        )  # fmt: skip
        self.bundle = base64.b64encode(self.cert.read_bytes()).decode()

    def server_context(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.cert, self.key)
        return tls
