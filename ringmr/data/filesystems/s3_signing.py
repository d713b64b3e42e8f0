"""Signing a request to S3. Once a worker has imported this module, later workers start with it."""

import botocore.credentials
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

from ringmr.data.filesystems.transport import unlogged
from ringmr.model.files import Credentials


def signed(
    method: str, url: str, headers: dict[str, str], body: bytes | None, credentials: Credentials, region: str
) -> dict[str, str]:
    """The headers to send. The URL is escaped already."""
    keys = botocore.credentials.Credentials(credentials.key, credentials.secret, credentials.token or None)
    request = AWSRequest(method, url, headers, body)
    with unlogged():
        S3SigV4Auth(keys, "s3", region).add_auth(request)
    return dict(request.headers)
