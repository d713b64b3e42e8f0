"""What is handed to other programs gives away no more than it must."""

import ipaddress
import ssl
from contextlib import suppress

import pytest
from cryptography import x509

from ringmr.settings import TLS_NAME
from ringmr.trust import tls
from ringmr.trust.signin import metrics_token
from support.interfaces import Http

_TOKEN = "a token that is long enough"


def accepts(trusted, server, host):
    """Whether OpenSSL completes a handshake, in memory."""
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context(cadata=trusted).wrap_bio(to_client, to_server, server_hostname=host)
    ends = [client, server.wrap_bio(to_server, to_client, server_side=True)]
    try:
        for end in ends * 2:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return client.version() is not None


@pytest.mark.parametrize("named", [["dev"], ["10.0.0.5"], ["fd00::5"], ["dev", "10.0.0.5"], []])
def test_the_authority_vouches_for_the_named_hosts_alone(named):
    trusted = tls.authority(_TOKEN, named)
    for host in ["dev", "web.dev", "example.com", "localhost", "10.0.0.5", "10.0.0.6", "fd00::5", "::1"]:
        is_address = host[-1].isdigit()
        name = x509.IPAddress(ipaddress.ip_address(host)) if is_address else x509.DNSName(host)
        assert accepts(trusted, tls._context_for(_TOKEN, [name]), host) == (host in named), host


@pytest.mark.parametrize("advertised", ["First.example", "10.0.0.5", "fd00::5"])
def test_a_node_is_trusted_by_any_of_its_names_that_is_given(advertised):
    server = tls.server_context(_TOKEN, [advertised, "machine", "localhost", "127.0.0.1", "10.0.0.5"], None)
    for host in advertised, "machine", TLS_NAME:
        assert accepts(tls.authority(_TOKEN, [host]), server, host), host
        assert not accepts(tls.authority(f"not {_TOKEN}", [host]), server, host)


def test_hosts_may_be_given_as_addresses_of_nodes():
    given = ["https://a.example:8701", "a.example", "b:9000", "[fd00::5]:8701", "fd00::6", "10.0.0.5"]
    assert tls.hosts_in(given) == ["a.example", "b", "fd00::5", "fd00::6", "10.0.0.5"]


def test_the_metrics_token_reads_metrics_and_nothing_else(ring, http):
    scraper = Http(ring.urls[0], metrics_token(ring.token))
    assert b"ringmr_members" in scraper("GET", "/metrics").body
    assert Http(ring.urls[0], metrics_token("another ring's"))("GET", "/metrics").status == 401
    assert scraper("POST", "/signin", scraper.token).status == 401
    for path, operations in http("GET", "/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            if path != "/metrics" and operation.get("security") != []:
                assert scraper(method.upper(), path.replace("{", "").replace("}", "")).status == 401, path
