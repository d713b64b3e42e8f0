"""Turning the files that a bundle does not embed into attachments."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.shipping.bundle import COPIED_BYTES_MAX, Bundle, Member
from ringmr.shipping.payloads import Payload, read_through


def has_origins(bundle: Bundle) -> bool:
    return any(member.origin for member in bundle.members.values())


def with_attachments(bundle: Bundle) -> tuple[Bundle, list[Payload]]:
    """A file that workers share is an attachment by itself. Those that they copy lie in one together."""
    apart = {name: member for name, member in bundle.members.items() if member.origin}
    copied = [name for name, member in apart.items() if member.size <= COPIED_BYTES_MAX]
    groups = [[name] for name, member in apart.items() if member.size > COPIED_BYTES_MAX]
    members, payloads = dict(bundle.members), []
    for names in filter(None, [*groups, copied]):
        label = f"the job's file {names[0]}{' and others' if len(names) > 1 else ''}"
        payloads.append(payload := Payload(label, partial(_contents, [apart[name] for name in names])))
        offset = 0
        for name in names:
            members[name] = replace(apart[name], origin="", attachment=payload.digest, offset=offset)
            offset += apart[name].size
    return replace(bundle, members=members), payloads


def _contents(members: list[Member]) -> Iterator[bytes]:
    for member in members:
        try:
            with open(member.origin, "rb") as file:
                yield from read_through(file)
                if file.tell() != member.size:
                    raise BadInput(f"{member.origin} changed while it was being sent")
        except OSError as error:
            raise BadInput(f"cannot send {member.origin} with the job: {error.strerror}") from None
