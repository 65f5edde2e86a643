"""Which certificates a relay is checked against: the system's, and those of `--ca-file`."""

import os
import re
import ssl
import sys
from functools import lru_cache

from recado import limits
from recado.errors import RecadoError
from recado.util.paths import AnyPath, absolute

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]*-----END CERTIFICATE-----")


@lru_cache(4)
def client_context(ca: str | None) -> ssl.SSLContext:
    """Make a TLS context that trusts the system's store, and the PEM certificates in `ca`."""
    import truststore  # on macOS it loads two frameworks, which plain http need not wait for

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca` may be an intermediate
    if os.environ.get("SSL_CERT_FILE") and sys.platform != "linux":  # there truststore reads it
        context.set_default_verify_paths()
    if ca:
        context.load_verify_locations(cadata=ca)
    return context


def read_ca_file(typed: AnyPath) -> str:
    """Read the certificates in a PEM or DER file, and return them as PEM, without any key."""
    path = absolute(typed)
    try:
        with path.open("rb") as file:
            content = file.read(limits.CA_FILE_BYTES + 1)
        if len(content) <= limits.CA_FILE_BYTES:
            pem = b"\n".join(_PEM.findall(content)).decode() or ssl.DER_cert_to_PEM_cert(content)
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
            return pem
        fault = f"it is larger than {limits.CA_FILE_BYTES // limits.MIB} MiB"
    except (ssl.SSLError, ValueError):
        fault = "it holds no certificate, or a damaged one"
    except OSError as error:
        fault = str(error.strerror)
    raise RecadoError(
        "bad_ca_file",
        f"{path} cannot be used as a CA file: {fault}.",
        "Give the certificate of the authority that signed the relay's, as PEM or DER.",
    )
