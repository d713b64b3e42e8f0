"""Fingerprinting a Python job's stages, in a process that loads its code as its tasks will."""

import asyncio
import secrets
from collections import Counter
from functools import lru_cache

import msgspec

from ringmr.model.plan import Stage
from ringmr.model.submission import Code
from ringmr.shipping.versions import Inventory, inventory, versions_behind
from ringmr_node.engine.reuse.identity import AMBIGUOUS, Fingerprints, Subject, hashed, with_parts
from ringmr_node.worker.protocol import WorkerCall, Workers

_OWN_PACKAGES = "ringmr", "pyarrow"  # With all that they require: what reads, shuffles and writes records.


class FingerprintStages(WorkerCall[Fingerprints], frozen=True):
    doing = "loading the job"
    code: bytes
    seed: int
    stages: list[Stage]
    formats: set[str]

    def run(self) -> Fingerprints:
        from ringmr.context import job_context
        from ringmr.errors import BadInput
        from ringmr.operators.failures import describe
        from ringmr.shipping.children import Children
        from ringmr.shipping.code import LoadedCode
        from ringmr_node.frontends.python.fingerprints import files_of, parameters_of, stage_prints

        loaded = LoadedCode(code := msgspec.msgpack.decode(self.code, type=Code))
        try:
            with job_context(loaded.params), loaded.active():
                program, folder = Children(code, self.seed).load(loaded), loaded.isolation.folder
                setups = [loaded.empty_function(), *program.setups()]
                prints = stage_prints(program.flow(), setups, self.stages, self.formats, folder)
                shared = parameters_of(code) | files_of(code, folder, prints)
        except (Exception, SystemExit) as error:
            raise BadInput(describe(error)[0]) from None
        parts = {name: hashed(msgspec.msgpack.encode(value)) for name, value in shared.items()}
        names = loaded.isolation.classes.names()
        counts = Counter(names.values())
        classes = {id: name if counts[name] == 1 else AMBIGUOUS for id, name in names.items()}
        return Fingerprints([with_parts(each, parts) for each in prints], classes)


@lru_cache(1)
def _own_versions(installed: Inventory) -> dict[str, str]:
    return {"ringmr's own packages": hashed(list(map(versions_behind, _OWN_PACKAGES)))}


async def fingerprints_of(workers: Workers, subject: Subject) -> Fingerprints:
    stages = [Stage("", each.operators, each.output) for each in subject.stages]
    call = FingerprintStages(subject.code, subject.environment.seed_for(subject.job), stages, subject.formats)
    trial = f"{subject.job}/{secrets.token_hex(4)}"
    try:
        found = await workers.call(call, trial, subject.environment)
    finally:
        workers.forget(trial)
    versions = await asyncio.to_thread(_own_versions, inventory())
    return Fingerprints([with_parts(each, versions) for each in found.stages], found.classes)
