"""This machine's AWS settings, as botocore finds them: in variables, profiles, single sign-on and roles."""

import os
from typing import Any

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.extras import require
from ringmr.model.files import Access, Credentials

# A cloud's metadata service answers in milliseconds. Elsewhere the call hangs, and delays a public bucket.
_METADATA_SECONDS = 0.5


def resolved(access: Access) -> Access:
    """With no gaps left. Where there are no credentials, the access is anonymous."""
    if access.is_resolved:
        return access
    require("botocore", "s3://")
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session(profile=access.profile or None)
        settings = session.get_scoped_config()
        endpoint = (
            access.endpoint
            or os.environ.get("FSSPEC_S3_ENDPOINT_URL")
            or ConfiguredEndpointProvider(session.full_config, settings, "s3").provide()
        )
        region = access.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        style = access.addressing_style or (session.get_config_variable("s3") or {}).get("addressing_style")
        ca_file = access.ca_file or session.get_config_variable("ca_bundle")
        is_anon = access.anon or os.environ.get("FSSPEC_S3_ANON", "").lower() == "true"
        credentials = access.credentials or (None if is_anon else _credentials(session))
    except (BotoCoreError, ClientError, OSError) as error:
        raise BadInput(f"cannot use the AWS settings: {error}") from None
    return replace(
        access,
        endpoint=endpoint or "",
        region=region or "",
        anon=credentials is None,
        credentials=credentials,
        addressing_style=style or "",
        ca_file=ca_file or "",
        is_resolved=True,
    )


def _credentials(session: Any) -> Credentials | None:
    if "AWS_METADATA_SERVICE_TIMEOUT" not in os.environ:
        seconds = session.get_scoped_config().get("metadata_service_timeout", _METADATA_SECONDS)
        store = session.get_component("config_store")
        store.set_config_variable("metadata_service_timeout", float(seconds))
    if (found := session.get_credentials()) is None:
        return None
    frozen = found.get_frozen_credentials()
    return Credentials(frozen.access_key, frozen.secret_key, frozen.token or "", is_renewable=True)


def renewed(access: Access) -> Credentials | None:
    """What this machine has now, in place of credentials that have expired."""
    if not (access.credentials and access.credentials.is_renewable):
        return None
    try:
        found = resolved(Access(profile=access.profile)).credentials
    except BadInput:  # A node need not have the client's profile.
        return None
    return found if found != access.credentials else None
