"""TLS with no set-up: the ring's certificate authority is derived from its token.

Whoever has the token can make a node's certificate and check one, and nobody else can do either.
So a server proves that it has the token before a client sends it.

The authority's certificate that users hand to other programs is limited to the hosts that they name.
Otherwise whoever has the token could pose as any site to those programs.
"""

import hashlib
import ipaddress
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ringmr.errors import BadInput
from ringmr.settings import TLS_NAME, node_url

TOKEN_LENGTH_MIN = 20  # A certificate lets anyone test guesses at the token offline.
_PEM = serialization.Encoding.PEM
_FOR_SERVERS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
_ANY_ADDRESS = [x509.IPAddress(ipaddress.ip_network(each)) for each in ("0.0.0.0/0", "::/0")]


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
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.NameConstraints))
    return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def hosts_in(addresses: Sequence[str]) -> list[str]:
    """Of URLs, `HOST:PORT` or bare hosts."""
    hosts = (each if _is_address(each) else urlsplit(node_url(each)).hostname for each in addresses)
    return list(dict.fromkeys(filter(None, hosts)))


def _dns_name(host: str) -> str:
    return host.encode("idna").decode().lower()


def _limited_to(hosts: Sequence[str]) -> x509.NameConstraints:
    names = sorted({TLS_NAME, *(_dns_name(host) for host in hosts if not _is_address(host))})
    addresses = [x509.IPAddress(ipaddress.ip_network(host)) for host in hosts if _is_address(host)]
    # A permitted name includes all below it, which for a host called `dev` would be a top-level domain.
    below = [f".{name}" for name in names if not any(other.endswith(f".{name}") for other in names)]
    # A kind of name that is not mentioned would not be limited at all.
    excluded = [*map(x509.DNSName, below), *([] if addresses else _ANY_ADDRESS)]
    return x509.NameConstraints([*map(x509.DNSName, names), *addresses], excluded)


def authority(token: str, hosts: Sequence[str] = ()) -> str:
    """The certificate that curl or a browser must trust, as PEM. It vouches for these and TLS_NAME alone."""
    key = _authority_key(token).public_key()
    try:
        return _certificate(token, key, None, _limited_to(hosts), _FOR_SERVERS).decode()
    except UnicodeError as error:
        raise BadInput(f"one of {', '.join(hosts):.200} is not a host's name: {error}") from None


@cache
def client_context(token: str) -> ssl.SSLContext:
    """Trusts this ring alone. Use it with TLS_NAME as the server's name."""
    trusted = _certificate(token, _authority_key(token).public_key(), None)
    context = ssl.create_default_context(cadata=trusted.decode())
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context


def _context_for(token: str, names: list[x509.GeneralName]) -> ssl.SSLContext:
    key = ec.generate_private_key(ec.SECP256R1())
    extensions = x509.SubjectAlternativeName(names), _FOR_SERVERS
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.NamedTemporaryFile(buffering=0) as file:  # The ssl module takes keys only from files.
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(_certificate(token, key.public_key(), "ringmr node", *extensions))
        context.load_cert_chain(file.name)
    return context


def _own_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(
            f"cannot use the certificate {certificate}: it must be PEM, with its unencrypted key ({error})"
        ) from None
    return context


def server_context(token: str, hosts: Sequence[str], own: tuple[Path, Path | None] | None) -> ssl.SSLContext:
    """The first of `hosts` is the advertised one. `own` is a certificate and its key, shown to all but
    ringmr's own clients and nodes."""
    if len(token) < TOKEN_LENGTH_MIN:
        raise BadInput(f"a node on a network needs a token of at least {TOKEN_LENGTH_MIN} characters")
    # Each name has its own certificate, since a client refuses one with any name that it has not permitted.
    names = [TLS_NAME] if own else [TLS_NAME, *(_dns_name(host) for host in hosts if not _is_address(host))]
    by_name = {name: _context_for(token, [x509.DNSName(name)]) for name in names}

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
        if context := by_name.get((name or "").lower()):
            connection.context = context

    # A client that connects to an address does not say which.
    addresses = hosts[:1] if _is_address(hosts[0]) else filter(_is_address, hosts)
    covered: list[x509.GeneralName] = [x509.IPAddress(ipaddress.ip_address(each)) for each in addresses]
    default = _own_context(*own) if own else _context_for(token, covered or [x509.DNSName(TLS_NAME)])
    default.sni_callback = choose
    return default
