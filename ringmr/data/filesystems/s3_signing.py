"""Version 4 of AWS's request signature. botocore's signer is slow to import, and logs the session token."""

import hashlib
import hmac
import time
from urllib.parse import urlsplit

from ringmr.model.files import Credentials


def signed(
    method: str,
    url: str,
    headers: dict[str, str],
    body: bytes,
    credentials: Credentials,
    region: str,
    now: float,
) -> dict[str, str]:
    """The headers to send. The URL's path and query are escaped already, and its parameters sorted."""
    parts = urlsplit(url)
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    digest = hashlib.sha256(body).hexdigest()
    covered = {name.lower(): value for name, value in headers.items() if name.lower().startswith("x-amz-")}
    covered |= {"host": parts.netloc, "x-amz-content-sha256": digest, "x-amz-date": moment}
    if credentials.token:
        covered["x-amz-security-token"] = credentials.token
    names = sorted(covered)
    lines = [f"{name}:{covered[name]}" for name in names]
    request = "\n".join([method, parts.path or "/", parts.query, *lines, "", ";".join(names), digest])
    scope = [moment[:8], region, "s3", "aws4_request"]
    claim = "\n".join(
        ["AWS4-HMAC-SHA256", moment, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()]
    )
    signature = f"AWS4{credentials.secret}".encode()
    for part in [*scope, claim]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    authorization = (
        f"AWS4-HMAC-SHA256 Credential={credentials.key}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    )
    others = {name: value for name, value in headers.items() if name.lower() not in covered}
    return others | covered | {"Authorization": authorization}
