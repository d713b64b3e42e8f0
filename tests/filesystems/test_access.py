"""Storage options, the AWS chain, certificates and proxies, and sealing."""

import subprocess
import sys
import threading

import pytest
from rich.pretty import pretty_repr

from ringmr.data.filesystems.access import access_for
from ringmr.data.filesystems.opening import open_file, probe
from ringmr.data.filesystems.pinning import list_files
from ringmr.errors import BadInput, Unreachable
from ringmr.model.files import Access, Credentials
from ringmr.trust import tls
from ringmr.trust.sealing import Secrets
from support.http_servers import proxy_to, web_site

ENDPOINT = "http://127.0.0.1:9"


def test_options_mean_what_they_mean_to_s3fs(s3):
    flat = {"key": "k", "secret": "s", "token": "t", "endpoint_url": ENDPOINT, "region": "eu-west-1"}
    nested = {"aws_access_key_id": "k", "aws_secret_access_key": "s", "aws_session_token": "t"}
    nested |= {"endpoint_url": ENDPOINT, "region_name": "eu-west-1"}
    expected = Access(ENDPOINT, "eu-west-1", credentials=Credentials("k", "s", "t"), is_resolved=True)
    for options in (flat, {"client_kwargs": nested, "anon": "false", "profile": None}):
        assert access_for(s3.url, options) == ([s3.url], expected)
    assert access_for(s3.url, {"anon": "true"})[1] == Access(s3.endpoint, "us-east-1", True, is_resolved=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"secrets": "hunter2"}, "no storage option 'secrets'"),
        ({"client_kwargs": {"regoin": "hunter2"}}, "no storage option 'regoin'"),
        ({"secret": "hunter2"}, "go together"),
        ({"anon": "hunter2"}, "anon"),
        ({"region": "a", "client_kwargs": {"region_name": "hunter2"}}, "twice"),
        ({"profile": "absent"}, "absent"),
        ({"endpoint_url": "http://me:hunter2@127.0.0.1:9"}, "no user"),
        ({"key": "k", "secret": "s", "token": "hunter2\n"}, "malformed"),
        ("hunter2", "names to values"),
    ],
)
def test_bad_options_are_refused_without_their_values(s3, options, message):
    with pytest.raises(BadInput, match=message) as caught:
        list_files(*access_for(s3.url, options))
    assert "hunter2" not in str(caught.value)


def test_a_profile_gives_credentials_region_and_endpoint(s3, tmp_path, monkeypatch):
    lines = ["[profile work]", "aws_access_key_id=k", "aws_secret_access_key=s", "region=eu-west-3"]
    (tmp_path / "config").write_text("\n".join([*lines, f"endpoint_url={ENDPOINT}"]))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    access = access_for(s3.url, {"profile": "work"})[1]
    assert (access.endpoint, access.region) == (ENDPOINT, "eu-west-3")
    assert access.credentials == Credentials("k", "s", is_renewable=True)


def test_an_unresolved_access_takes_the_settings_of_its_user(s3):
    paths, access = access_for(s3.put("a", b"x"), {"region": "eu-west-2"}, resolve=False)
    assert access == Access(region="eu-west-2")
    assert [info.size for info in list_files(paths, access).files] == [1]


def test_a_template_that_has_imported_the_s3_client_can_still_fork():
    script = """
import os
from ringmr.data.filesystems import opening, remote_file, s3, s3_signing, web
print(len(os.listdir("/proc/self/task")))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\n"


def test_a_node_without_botocore_counts_as_out_of_reach(s3, monkeypatch):
    paths, access = access_for(s3.put("a", b"x"))
    listing = list_files(paths, access)
    monkeypatch.setitem(sys.modules, "ringmr.data.filesystems.s3_signing", None)
    with pytest.raises(Unreachable, match=r"ringmr\[s3\]"):
        probe(listing.root, listing.files[0], access)


def test_the_libraries_log_no_secret(s3, caplog):
    path = s3.put("a", b"x")
    with web_site({"b": b"x"}) as site, caplog.at_level("DEBUG"):
        list_files(*access_for([path, f"{site.url}/b?sig=hunter2"], s3.options | {"token": "hunter2"}))
    assert caplog.text and "hunter2" not in caplog.text


def test_a_connection_is_used_again():
    with web_site({"a": b"xy"}) as site, proxy_to(site.url) as proxy:
        threads = set()
        proxy.before = lambda: threads.add(
            threading.current_thread()
        )  # The proxy has one for each connection.
        for _ in range(3):
            paths, access = access_for(f"{proxy.url}/a")
            listing = list_files(paths, access)
            with open_file(listing.root, listing.files[0], access) as file:
                assert file.read_at(0, 2) == b"xy"
        assert len(threads) == 1


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_a_certificate_is_checked(tmp_path):
    token = "a token of twenty characters"
    context = tls.server_context(token, ["127.0.0.1"], None)
    (authority := tmp_path / "ca.pem").write_text(tls.authority(token, ["127.0.0.1"]))
    with web_site({"a": b"xy"}, context) as site:
        with pytest.raises(Unreachable, match="certificate"):
            list_files(*access_for(f"{site.url}/a"))
        for verify in (authority, False):
            assert list_files(*access_for(f"{site.url}/a", {"verify": verify})).files[0].size == 2


def test_the_usual_variables_choose_a_proxy_and_headers_are_sent(monkeypatch):
    with web_site({"a": b"xy"}) as site, proxy_to(site.url) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        list_files(*access_for(f"{site.url}/a", {"headers": {"X-Key": "k"}}))
        assert [(each.path, each.headers["X-Key"]) for each in proxy.seen] == [(f"{site.url}/a", "k")]


def test_secrets_are_only_in_the_access_and_it_is_sealed(s3):
    given = ["http://me:hunter2@127.0.0.1:9/a?sig=hunter2", s3.url]
    paths, access = access_for(given, {"key": "k", "secret": "hunter2", "token": "hunter2"})
    sealed = Secrets("token").seal(access)
    assert paths == ["http://127.0.0.1:9/a", s3.url]
    assert "hunter2" not in f"{access} {access.credentials!r} {pretty_repr(access)} {sealed}"
    assert Secrets("token").open(sealed, Access) == access
    for token, data in ("another", sealed), ("token", sealed[:-1]), ("token", b""):
        with pytest.raises(BadInput, match="not sealed with this ring's token"):
            Secrets(token).open(data, Access)
