"""Submitting a Python job again, from what its outcome has kept, and perhaps with mended code."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict
from ringmr.model.reuse import Resumable
from ringmr.model.submission import Code, InputObject, Submission
from ringmr.shipping.bundle import Bundle
from ringmr_node.connectors.resubmitting import Granted, amended, check_named, places_of, with_secrets
from ringmr_node.frontends.python.frontend import FRONTEND, inputs_of, submit
from ringmr_node.node import Node

_NO_CODE: dict[str, Any] = {
    "source": None,
    "builtin": None,
    "pickle": None,
    "pickled_in": None,
    "shape": None,
}
_NO_OUTPUT: dict[str, Any] = {
    "out": None,
    "out_mode": None,
    "overwrite": False,
    "append": False,
    "write": None,
}


class PythonResumer:
    def __init__(self, node: Node) -> None:
        self._node = node

    def describe(self, request: bytes) -> Resumable:
        kept = msgspec.msgpack.decode(request, type=Submission)
        in_place = any(isinstance(each, InputObject) and each.paths for each in inputs_of(kept))
        return Resumable(FRONTEND, list(kept.env), places_of(inputs_of(kept), kept.write), in_place)

    async def resume(
        self, job: str, old: str, request: bytes, code: bytes, fields: Mapping[str, Any], granted: Granted
    ) -> None:
        kept = msgspec.msgpack.decode(request, type=Submission)
        if kept.out_mode == "reduce":
            raise Conflict(
                f"job {old} may have reduced some of its keys into {kept.out}, and those would count twice"
            )
        inputs, write = with_secrets(inputs_of(kept), kept.write, granted)
        before = _with_code(replace(kept, input=inputs, write=write, env={}), code)
        is_mended = any(fields.get(name) is not None for name in ("source", "builtin", "pickle"))
        has_output = not fields.keys().isdisjoint(("out", "write"))
        dropped = (_NO_CODE if is_mended else {}) | (_NO_OUTPUT if has_output else {})
        submission = amended(replace(before, attachments=(), bundle=b"", **dropped), fields)
        if missing := [name for name in kept.env if name not in submission.env]:
            raise BadInput(f"the ring did not keep the `env` of job {old}; give {', '.join(missing)} again")
        check_named(inputs_of(submission))
        submission = _with_files_of(before, submission, is_mended)
        await submit(
            job, replace(submission, params=before.params | submission.params, resumes=old), self._node
        )


def _with_code(kept: Submission, encoded: bytes) -> Submission:
    code = msgspec.msgpack.decode(encoded, type=Code)
    source = None if kept.builtin else code.source
    return replace(kept, source=source, pickle=code.pickle, params=code.params, bundle=code.bundle)


def _with_files_of(before: Submission, submission: Submission, is_mended: bool) -> Submission:
    """The side files, modules and requirements that are not given again stay as they were."""
    old, new = Bundle.decode(before.bundle), Bundle.decode(submission.bundle)
    inherited = {path: member for path, member in old.members.items() if path not in new.members}
    bundle = Bundle(
        new.members | inherited,
        list(dict.fromkeys(new.import_roots + old.import_roots)),
        new.requires or old.requires,
        new.has_side_data or old.has_side_data,
        new.imports if is_mended and submission.bundle else old.imports,
    )
    needed = {member.attachment for member in inherited.values()}
    attached = (each for each in before.attachments if each.digest in needed or not is_mended)
    return replace(submission, bundle=bundle.encode(), attachments=(*submission.attachments, *attached))
