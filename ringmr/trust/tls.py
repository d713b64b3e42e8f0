"""TLS with no set-up: the ring's certificate authority is derived from its token.

Whoever has the token can make a node's certificate and check one, and nobody else can do either.
So a server proves that it has the token before a client sends it.
"""

import hashlib
import ipaddress
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ringmr.errors import BadInput
from ringmr.settings import TLS_NAME

TOKEN_LENGTH_MIN = 20  # A certificate lets anyone test guesses at the token offline.
_PEM = serialization.Encoding.PEM


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


@cache
def _authority_key(token: str) -> ec.EllipticCurvePrivateKey:
    secret = hashlib.scrypt(token.encode(), salt=b"ringmr authority 1", n=1 << 13, r=8, p=1, dklen=31)
    return ec.derive_private_key(int.from_bytes(secret) + 1, ec.SECP256R1())


def _certificate(
    token: str, key: ec.EllipticCurvePublicKey, subject: str | None, *extensions: x509.ExtensionType
) -> bytes:
    """With no subject, the authority's own."""
    signer = _authority_key(token)
    signer_id = x509.SubjectKeyIdentifier.from_public_key(signer.public_key())
    issuer = _name(f"ringmr {signer_id.digest[:4].hex()}")
    is_authority = subject is None
    usage = x509.KeyUsage(
        not is_authority, False, False, False, False, is_authority, is_authority, False, False
    )
    builder = (
        x509.CertificateBuilder(
            issuer, _name(subject) if subject else issuer, key, x509.random_serial_number()
        )
        # The token is what expires. Dates would only make nodes depend on their clocks.
        .not_valid_before(datetime(2000, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(2200, 1, 1, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(signer_id), critical=False
        )
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)


def authority(token: str) -> str:
    """The certificate that curl or a browser must trust, as PEM."""
    return _certificate(token, _authority_key(token).public_key(), None).decode()


@cache
def client_context(token: str) -> ssl.SSLContext:
    """Trusts this ring alone. Use it with TLS_NAME as the server's name."""
    context = ssl.create_default_context(cadata=authority(token))
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def server_context(token: str, hosts: Iterable[str], own: tuple[Path, Path | None] | None) -> ssl.SSLContext:
    """`own` is a certificate and its key, shown to all but ringmr's own clients and nodes."""
    if len(token) < TOKEN_LENGTH_MIN:
        raise BadInput(f"a node on a network needs a token of at least {TOKEN_LENGTH_MIN} characters")
    key = ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName(
        [_alternative_name(host) for host in dict.fromkeys([TLS_NAME, *hosts])]
    )
    purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    rings = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.NamedTemporaryFile(buffering=0) as file:  # The ssl module takes keys only from files.
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(_certificate(token, key.public_key(), TLS_NAME, names, purpose))
        rings.load_cert_chain(file.name)
    if own is None:
        return rings

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
        if name == TLS_NAME:
            connection.context = rings

    others = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        others.load_cert_chain(*own, password="")
    except OSError as error:
        raise BadInput(
            f"cannot use the certificate {own[0]}: it must be PEM, with its unencrypted key ({error})"
        ) from None
    others.sni_callback = choose
    return others
