"""A relay's own TLS, from files that something else renews."""

import ssl
from pathlib import Path

from recado.errors import RecadoError


class Certificate:
    """A TLS context, and the files that it is loaded from."""

    def __init__(self, chain: Path, key: Path | None) -> None:
        self._files = chain, key
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.renew()

    def renew(self) -> None:
        """Load the files again, or raise `bad_certificate` and keep what was loaded before.

        They are tried on a spare context first, since a renewal may have written only one so far.
        """
        try:
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(*self._files, password="")
        except OSError as error:
            is_content = isinstance(error, ssl.SSLError)
            cause = "they are not a certificate and its key" if is_content else error.strerror
            raise RecadoError(
                "bad_certificate",
                f"The TLS files cannot be used: {cause}.",
                "Give --tls-cert a PEM chain, and --tls-key its key, with no passphrase.",
            ) from None
