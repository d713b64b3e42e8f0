"""S3 servers on loopback, and the settings that keep every client of them there."""

import logging
import os
import secrets
import shutil
from contextlib import contextmanager

import pytest

from support import ceph_gateway

KEY, SECRET = "dummy-key", "dummy-secret"


def aws_variables(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def use_only(monkeypatch, endpoint):
    """Replace the user's own AWS settings, in this process and those that it starts."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in aws_variables(endpoint).items():
        monkeypatch.setenv(name, value)


class S3Server:
    def __init__(self, url):
        import boto3

        self.url = url
        self.client = boto3.Session(KEY, SECRET, region_name="us-east-1").client("s3", endpoint_url=url)


class S3Bucket:
    """A new bucket, as boto3 sees it. `url` is s3://NAME, and `options` are storage options that reach it."""

    def __init__(self, server):
        self.name = f"test-{secrets.token_hex(4)}"
        self.url = f"s3://{self.name}"
        self.endpoint = server.url
        self.client = server.client
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": server.url}
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data, **more):
        self.client.put_object(Bucket=self.name, Key=key, Body=data, **more)
        return f"{self.url}/{key}"

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def uploads(self):
        """The keys of the multipart uploads that are neither completed nor aborted."""
        return [
            each["Key"] for each in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])
        ]


@contextmanager
def moto_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


def _server_of(serving):
    with pytest.MonkeyPatch.context() as patch, serving as url:
        use_only(patch, url)
        server = S3Server(url)
        patch.undo()
        yield server


@pytest.fixture(scope="session")
def moto():
    yield from _server_of(moto_server())


@pytest.fixture
def s3(moto, monkeypatch):
    """A bucket on moto, which the AWS variables of this process lead to."""
    use_only(monkeypatch, moto.url)
    return S3Bucket(moto)


@pytest.fixture(scope="session")
def ceph(tmp_path_factory):
    if not all(map(shutil.which, ceph_gateway.PROGRAMS)):
        pytest.skip("needs Debian's radosgw, ceph-mon and ceph-osd")
    folder = tmp_path_factory.mktemp("ceph")
    yield from _server_of(ceph_gateway.serving(folder, KEY, SECRET))


@pytest.fixture
def real_s3(ceph, monkeypatch):
    """The same for slow tests, on Ceph's gateway. Unlike moto, it checks signatures."""
    use_only(monkeypatch, ceph.url)
    return S3Bucket(ceph)
