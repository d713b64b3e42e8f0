"""The server's side of SCRAM-SHA-256 (RFC 5802 and 7677). The password never crosses the wire."""

import hashlib
import hmac
import re
import stringprep
import unicodedata
from base64 import b64encode
from typing import NamedTuple

from ringmr_node.frontends.sql.postgres.errors import Fatal, State

_PLAIN, _BOUND = "SCRAM-SHA-256", "SCRAM-SHA-256-PLUS"
_ITERATIONS = 4096  # The least that the standard allows. A token is random, so more would add nothing.
_FIRST = re.compile(rb"((n|y|p=tls-server-end-point),,)(n=[^,]*,r=([!-+\--~]+)(?:,.*)?)", re.DOTALL)
_FINAL = re.compile(rb"(c=([^,]*),r=([^,]*)(?:,.*)?),p=([^,]*)", re.DOTALL)


def _signed(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


def _prepared(password: str) -> bytes:
    """Clients normalize a password in this way (RFC 4013). ASCII stays as it is."""
    kept = (" " if stringprep.in_table_c12(c) else c for c in password if not stringprep.in_table_b1(c))
    return unicodedata.normalize("NFKC", "".join(kept)).encode()


class Keys(NamedTuple):
    salt: bytes
    client: bytes
    server: bytes

    @staticmethod
    def of(password: str, salt: bytes) -> "Keys":
        salted = hashlib.pbkdf2_hmac("sha256", _prepared(password), salt, _ITERATIONS)
        return Keys(salt, _signed(salted, b"Client Key"), _signed(salted, b"Server Key"))


class Exchange:
    """One login. `end_point` is the hash of the certificate that the client was shown, if there is one."""

    def __init__(self, keys: Keys, nonce: bytes, end_point: bytes | None) -> None:
        self.mechanisms = [_BOUND, _PLAIN] if end_point else [_PLAIN]
        self._keys = keys
        self._nonce = b64encode(nonce)
        self._end_point = end_point or b""
        self._binding = self._transcript = b""

    def challenge(self, mechanism: str, first: bytes) -> bytes:
        if mechanism not in self.mechanisms or not (parts := _FIRST.fullmatch(first)):
            raise Fatal(State.PROTOCOL_VIOLATION, f"log in with {' or '.join(self.mechanisms)}")
        header, flag, bare, nonce = parts.groups()
        is_bound = mechanism == _BOUND
        # With "y", the client could bind but saw no offer, so someone on the way has removed it.
        if flag.startswith(b"p") != is_bound or (flag == b"y" and self._end_point):
            raise Fatal(State.BAD_AUTHORIZATION, "the client and the node disagree about channel binding")
        self._binding = b64encode(header + self._end_point if is_bound else header)
        self._nonce = nonce + self._nonce
        challenge = b"r=%b,s=%b,i=%d" % (self._nonce, b64encode(self._keys.salt), _ITERATIONS)
        self._transcript = bare + b"," + challenge
        return challenge

    def outcome(self, final: bytes) -> bytes:
        """Raises unless the client has the password. The result proves that the node has it too."""
        if not (parts := _FINAL.fullmatch(final)) or parts[3] != self._nonce:
            raise Fatal(State.PROTOCOL_VIOLATION, "the client's proof does not answer the node's challenge")
        if parts[2] != self._binding:
            raise Fatal(State.BAD_AUTHORIZATION, "the client has seen another certificate than this node's")
        transcript = self._transcript + b"," + parts[1]
        signature = _signed(hashlib.sha256(self._keys.client).digest(), transcript)
        proof = bytes(a ^ b for a, b in zip(self._keys.client, signature, strict=True))
        if not hmac.compare_digest(b64encode(proof), parts[4]):
            raise Fatal(
                State.BAD_PASSWORD,
                "password authentication failed: the password is the ring's token, "
                "which `ringmr token` prints on a node's machine",
            )
        return b"v=" + b64encode(_signed(self._keys.server, transcript))
