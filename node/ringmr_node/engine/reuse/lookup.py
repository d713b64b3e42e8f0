"""Looking up kept output for a job that is being planned. It reads one register for each stage."""

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.plan import JobSpec, Plan, Stage
from ringmr.model.reuse import Fingerprint, Reuse, StageReuse
from ringmr.model.sources import FileSplit
from ringmr.trust.sealing import Secrets
from ringmr_node.engine.reuse import changes
from ringmr_node.engine.reuse.adoption import Adoption, Offer, regrouped, slots_to_keep
from ringmr_node.engine.reuse.cache import Cache, leftover_key
from ringmr_node.engine.reuse.changes import Outline, StageOutline
from ringmr_node.engine.reuse.identity import (
    RUNTIME_PART,
    Fingerprinter,
    Fingerprints,
    Subject,
    by_bytes,
    hashed,
    identified,
    obstacle_in,
    readings_of,
    surroundings_of,
)
from ringmr_node.engine.reuse.keeping import stage_key
from ringmr_node.engine.reuse.records import KeptStage, Leftover, LeftStage
from ringmr_node.planner.planner import Draft

_TOUCH_SECONDS = 3600.0  # A job that only reuses writes the time of use no more often than this.


class Lookup:
    """For one job."""

    def __init__(
        self,
        cache: Cache,
        secrets: Secrets,
        fingerprinter: Fingerprinter,
        spec: JobSpec,
        plan: Plan,
        now: float,
    ) -> None:
        self._cache = cache
        self._secrets = secrets
        self._fingerprinter = fingerprinter
        self._spec = spec
        self._plan = plan
        self._now = now
        self._surroundings = surroundings_of(plan, secrets)
        self._readings = readings_of(plan, secrets)
        self._found: Fingerprints | None = None
        self._prints: list[Fingerprint] = []  # Of the stages, with their obstacles.
        self._left: dict[int, list[Offer]] = {}  # By stage: what the resumed job left for it.
        self._before: Outline | None = None  # Of the resumed job, if its code has been mended.

    async def plan(self, draft: Draft, old_code: bytes) -> Plan:
        """With the receipts that it begins with. `old_code` is that of the job which it resumes."""
        if resumed := self._plan.options.resumes:
            await self._resume(resumed, old_code)
        if self._plan.options.reuse:
            await self._fingerprint()
        scans = [index for index, stage in enumerate(draft.stages) if stage.scan]
        offers = await self._offers(dict.fromkeys(scans, 0))
        if (slots := slots_to_keep(draft, offers)) != draft.slots:
            draft = draft.with_slots(slots)
        stages = [regrouped(draft, at, offers.get(at, [])) for at in range(len(draft.stages))]
        self._plan = replace(self._plan, stages=stages)
        classes = self._found.classes if self._found else {}
        adoption = Adoption(self._plan, self._readings, classes)
        while ready := adoption.ready():
            offers |= await self._offers({at: basis for at, basis in ready.items() if at not in offers})
            for index in ready:
                adoption.adopt(index, offers[index])
        return await self._finished(adoption, classes)

    async def _fingerprints(self, subject: Subject) -> Fingerprints:
        try:
            return await self._fingerprinter(subject)
        except BadInput as error:  # If its tasks fail alike, they will say more.
            obstacle = f"its code could not be examined: {str(error).partition(chr(10))[0]:.300}"
            return Fingerprints([Fingerprint("", obstacle=obstacle)] * len(subject.stages))

    def _subject(self) -> Subject:
        plan, formats = self._plan, {name for given in self._spec.inputs for name in given.formats}
        return Subject(plan.id, plan.code, plan.environment, plan.stages, formats)

    async def _fingerprint(self) -> Fingerprints:
        if self._found is None:
            self._found = await self._fingerprints(self._subject())
            for stage, code in zip(self._plan.stages, self._found.stages, strict=True):
                found = identified(stage, code, self._surroundings)
                self._prints.append(replace(found, obstacle=obstacle_in(stage) or code.obstacle))
        return self._found

    async def _resume(self, job: str, old_code: bytes) -> None:
        leftover = (await self._cache.read([key := leftover_key(job)], Leftover)).get(key)
        if leftover is None or leftover.surroundings.get(RUNTIME_PART) != self._surroundings[RUNTIME_PART]:
            return
        if self._plan.options.reuse:  # The cache also knows whether a package has changed since.
            leftover = replace(leftover, stages=[each for each in leftover.stages if not each.is_cached])
        if not any(each.kept.units for each in leftover.stages):
            return
        old, plan = leftover.environment, self._plan
        # Or a job file's random constants would differ between the kept tasks and the rest.
        environment = replace(plan.environment, seed=old.seed_for(job))
        if old_code == plan.code:
            self._plan = replace(plan, environment=replace(environment, aliases=old.aliases))
            code = hashed(plan.code)
            left = [(each.identity, _without_classes(each)) for each in leftover.stages]
            new = [identified(each, by_bytes(code, each), self._surroundings).digest for each in plan.stages]
        else:
            self._plan = replace(plan, environment=environment)
            await self._fingerprint()
            left = await self._left_by_mended(leftover, old_code)
            new = ["" if each.obstacle else each.digest for each in self._prints]
        by_identity: dict[str, list[Offer]] = {}
        for identity, kept in left:
            by_identity.setdefault(identity, []).append(Offer(kept, is_cached=False))
        for index, identity in enumerate(new):
            if identity in by_identity and not obstacle_in(plan.stages[index]):
                self._left[index] = by_identity[identity]

    async def _left_by_mended(self, leftover: Leftover, old_code: bytes) -> list[tuple[str, KeptStage]]:
        """A job that does not ask for reuse is fingerprinted only now, when that has a use."""
        stages = [(each.stage, each.kept) for each in leftover.stages if each.stage]
        given = self._plan.environment
        environment = replace(leftover.environment, variables=given.variables, seed=given.seed)
        subject = self._subject()._replace(
            code=old_code, environment=environment, stages=[s for s, _ in stages]
        )
        old = await self._fingerprints(subject)
        aliased = {alias: old.classes[id] for alias, id in leftover.environment.aliases if id in old.classes}
        left, before = [], []
        for (stage, kept), code in zip(stages, old.stages, strict=True):
            found = identified(stage, code, leftover.surroundings)
            before.append(StageOutline(stage.name, found.parts))
            if not code.obstacle:
                classes = old.classes | aliased if stage.slots else old.classes
                left.append((found.digest, replace(kept, classes=dict.fromkeys(kept.classes, classes))))
        self._before = None if self._plan.options.reuse else before
        return left

    def _identity(self, index: int) -> str:
        return (
            self._prints[index].digest
            if self._plan.options.reuse and not self._prints[index].obstacle
            else ""
        )

    async def _offers(self, bases: dict[int, int]) -> dict[int, list[Offer]]:
        stages = self._plan.stages
        keys = {
            at: stage_key(self._identity(at), stages[at], bases[at]) for at in bases if self._identity(at)
        }
        found = await self._cache.read(keys.values(), KeptStage)
        cached = {at: [Offer(found[key], is_cached=True)] for at, key in keys.items() if key in found}
        return {at: cached.get(at, []) + self._left.get(at, []) for at in bases}

    async def _finished(self, adoption: Adoption, classes: dict[str, str]) -> Plan:
        plan, outline = adoption.plan, self._outline()
        is_complete = [bool(stage and stage.output) for stage in adoption.progress.stages]
        key, before = (
            f"runs/{hashed(plan.runtime, [given.label for given in self._spec.inputs])}",
            self._before,
        )
        if before is None and plan.options.reuse and not all(is_complete):
            before = changes.most_alike(outline, await self._earlier(key))
        stages: list[StageReuse] = []
        for index, stage in enumerate(plan.stages):
            taken = adoption.taken.get(index, [])
            # What a resumed job left was made before anything vouched for its packages.
            is_cacheable = all(offer.is_cached for _, offer in taken) and all(
                stages[at].identity for at in stage.upstream
            )
            is_current = is_complete[index] and all(
                self._now - kept.used < _TOUCH_SECONDS for kept, _ in taken
            )
            changed = [] if is_complete[index] else self._why(index, outline, before, is_complete)
            stages.append(StageReuse(self._identity(index) if is_cacheable else "", is_current, changed))
        sealed = (key, self._secrets.seal(outline)) if plan.options.reuse else None
        reuse = Reuse(
            stages, msgspec.msgpack.encode(adoption.facts), sorted(adoption.segments), classes, sealed
        )
        aliases = tuple((dict(plan.environment.aliases) | adoption.aliases).items())
        return replace(
            _near_kept(plan, adoption), reuse=reuse, environment=replace(plan.environment, aliases=aliases)
        )

    async def _earlier(self, key: str) -> list[Outline]:
        sealed = (await self._cache.read([key], list[bytes])).get(key, [])
        try:
            return [self._secrets.open(each, Outline) for each in sealed]
        except BadInput:  # The ring has another token now.
            return []

    def _outline(self) -> Outline:
        """Parts are digests of globals, which may hold secrets. So an outline is stored only sealed."""
        inputs = self._input_parts if self._before is None else lambda stage: {}
        stages = zip(self._plan.stages, self._prints, strict=False)
        return [StageOutline(stage.name, found.parts | inputs(stage)) for stage, found in stages]

    def _input_parts(self, stage: Stage) -> dict[str, str]:
        content, options = dict[object, None](), dict[int, None]()
        for split in stage.scan:
            if isinstance(split, FileSplit):
                content |= dict.fromkeys(each.file for each in split.ranges)
                options[self._readings[split.input]] = None
            else:
                content |= dict.fromkeys(
                    (each.checksum, each.records) for each in getattr(split, "blocks", ())
                )
        parts = {"its input": hashed(list(content))} if stage.scan else {}
        return parts | ({"how its files are read": hashed(list(options))} if options else {})

    def _why(
        self, index: int, outline: Outline, before: Outline | None, is_complete: list[bool]
    ) -> list[str]:
        plan, stage = self._plan, self._plan.stages[index]
        if obstacle := self._prints[index].obstacle if self._prints else obstacle_in(stage):
            return [f"it cannot be reused, since {obstacle}"]
        found = None if before is None else changes.differences(outline, index, before)
        reasons = [
            *(found or []),
            *(f"its input from stage {at + 1} is new" for at in stage.upstream if not is_complete[at]),
        ]
        if reasons:
            return reasons
        if plan.options.resumes:
            return [f"job {plan.options.resumes} had not finished it with this input"]
        return ["no earlier job has run it" if found is None else "its output is not in the cache"]


def _without_classes(left: LeftStage) -> KeptStage:
    """The same code has the same classes."""
    return replace(left.kept, classes={job: {} for job in left.kept.classes})


def _near_kept(plan: Plan, adoption: Adoption) -> Plan:
    """With its slots on the nodes that have their kept pieces, if the ring is the same."""
    offers = (offer for taken in adoption.taken.values() for _, offer in taken)
    members = next((offer.kept.members for offer in offers), plan.members)
    if sorted(members) != sorted(plan.members):
        return plan
    zones = dict(zip(plan.members, plan.zones, strict=True))
    return replace(plan, members=members, zones=[zones[node] for node in members])
