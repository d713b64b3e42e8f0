"""Secrets that a job needs on every node, encrypted with a key that is derived from the token."""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import msgspec

from ringmr.errors import BadInput

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

T = TypeVar("T")


class Secrets:
    def __init__(self, token: str) -> None:
        self._token = token

    @cached_property
    def _cipher(self) -> "AESSIV":
        """AES-SIV needs no nonce, so a repeated request is stored alike, and a simulation repeats."""
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        salt = b"ringmr secrets 1"
        return AESSIV(hashlib.scrypt(self._token.encode(), salt=salt, n=1 << 13, r=8, p=1, dklen=64))

    def seal(self, value: object) -> bytes:
        return self._cipher.encrypt(msgspec.msgpack.encode(value), None)

    def open(self, sealed: bytes, kind: type[T]) -> T:
        from cryptography.exceptions import InvalidTag

        try:
            return msgspec.msgpack.decode(self._cipher.decrypt(sealed, None), type=kind)
        except (InvalidTag, ValueError):
            raise BadInput(
                "the job's secrets were not sealed with this ring's token; submit it again"
            ) from None
