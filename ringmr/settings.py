"""Local state that nodes and clients share: the home folder, the token and the nodes on this machine."""

import ipaddress
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from ringmr.errors import BadInput
from ringmr.urls import shown

DEFAULT_PORT = 8701
TLS_NAME = "node.ringmr.invalid"  # In every node's certificate, so that its address need not be.


def home() -> Path:
    folder = Path(os.environ.get("RINGMR_HOME") or user_state_path("ringmr")).expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def new_token() -> str:
    return secrets.token_hex(24)


def token() -> str:
    """The ring's secret: RINGMR_TOKEN, RINGMR_TOKEN_FILE, or the home folder's, made on first use."""
    if given := os.environ.get("RINGMR_TOKEN", "").strip():
        return given
    if named := os.environ.get("RINGMR_TOKEN_FILE"):
        return _read_token(Path(named))
    path = home() / "token"
    if not path.exists():
        draft = path.with_name(f"token.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        draft.write_text(new_token())
        # A link is atomic and never replaces, so nodes that start together agree on one token.
        with suppress(FileExistsError):
            path.hardlink_to(draft)
        draft.unlink()
    return _read_token(path)


def _read_token(path: Path) -> str:
    try:
        stored = path.read_text().strip()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read the token file {path}: {error}") from None
    if not stored:
        raise BadInput(f"the token file {path} is empty; put the ring's token there, or delete it")
    return stored


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address((host or "").strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def node_url(address: str, default_port: int = DEFAULT_PORT) -> str:
    """`HOST:PORT`, `PORT` or a URL, as a URL. Only a loopback address is ever spoken to without TLS."""
    address = address.strip().rstrip("/")
    if address.isdigit():
        address = f"127.0.0.1:{address}"
    found = re.fullmatch(r"(https?://)?([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d+))?", address)
    if "," in address:
        raise BadInput(
            f"{shown(address)!r} is several addresses; give each by itself, as by repeating --join"
        )
    if not found or int(found[3] or 0) > 65535:
        raise BadInput(
            f"{shown(address)!r} is not a node's address; write it as HOST:PORT, or [fd00::5]:PORT"
        )
    if found[1] == "http://" and not is_loopback(found[2]):
        raise BadInput(f"{address} would send the token in clear text; nodes on a network speak https")
    scheme = found[1] or ("http://" if is_loopback(found[2]) else "https://")
    return f"{scheme}{found[2]}:{found[3] or default_port}"


def parse_size(text: str | int) -> int:
    """Bytes from `400MB`, `1.5GiB` or a number."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)(i?)b?", str(text).strip().lower())
    if not found:
        raise BadInput(f"{text!r} is not a size; write it as 400MB or 2GB")
    base: int = 1024 if found[3] else 1000
    return int(float(found[1]) * base ** " kmgt".index(found[2] or " "))
