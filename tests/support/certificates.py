"""A certificate authority for one test."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Authority:
    """`file` holds its certificate."""

    def __init__(self, folder):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=Company CA")
        self.file = folder / "ca.pem"
        self.file.write_bytes(
            self._sign(self._name, self._key, x509.BasicConstraints(True, None), (-1, 1))
        )

    def issue(self, host, days=(-1, 1)):
        """The files of a certificate and its key, valid from and until so many days from now."""
        key, chain = ec.generate_private_key(ec.SECP256R1()), self.file.with_name(f"{host}.pem")
        names = x509.SubjectAlternativeName([x509.DNSName(host)])
        chain.write_bytes(self._sign(x509.Name.from_rfc4514_string(f"CN={host}"), key, names, days))
        chain.with_suffix(".key").write_bytes(
            key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return chain, chain.with_suffix(".key")

    def _sign(self, subject, key, extension, days):
        span = [datetime.now(UTC) + timedelta(days=day) for day in days]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        usage = x509.KeyUsage(True, False, False, False, False, key is self._key, *[False] * 3)
        return (
            x509.CertificateBuilder(
                self._name, subject, key.public_key(), x509.random_serial_number(), *span
            )
            .add_extension(extension, key is self._key)
            .add_extension(usage, True)
            .add_extension(issuer, False)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )
