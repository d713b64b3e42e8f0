"""Jobs for the toy runtime, and what a sequential run would answer."""

from dataclasses import dataclass

from msgspec import msgpack
from msgspec.structs import replace

from ringmr.model.graph import Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sinks import DatasetTarget, ResultTarget
from ringmr.model.sources import JobInput
from ringmr_node.engine.planning import Subjob
from simulator.workers import Operator, decode

SHAPES = ("map", "group", "group", "regroup", "join", "broadcast")
GROUPING_SHAPES = ("group", "regroup")  # They give each key once, and need no order of their one input.
_REGROUP_KEYS = 3


@dataclass(frozen=True)
class Program:
    shape: str  # map, group, regroup, join or broadcast.
    mapper: Operator
    slots: int
    speculate: bool = False
    survey_seconds: float = 0.01  # For each record, if its planning reads the input.

    @classmethod
    def pick(cls, random, numbers, shapes=SHAPES):
        mapper = Operator(
            keys=random.choice([2, 7, 13]),
            seconds=random.choice([0.03, 0.1, 0.2, 0.4]),
            random=random.random() < 0.4,
            inline=random.random() < 0.2,
        )
        if random.random() < 0.08:
            mapper = replace(mapper, **{random.choice(["raises_on", "crashes_on"]): random.choice(numbers)})
        shape = random.choice(shapes)
        return cls(shape, mapper, random.choice([1, 2, 3, 4, 5, 12]), random.random() < 0.15)

    @property
    def poison(self):
        return self.mapper.raises_on or self.mapper.crashes_on

    def spec(self, job, blocks, out=None, overwrite=False, base=None):
        """As a front end would give it."""
        inputs = [blocks[:1], blocks[1:]] if self.shape == "join" else [blocks]
        target = DatasetTarget(out, overwrite, base) if out else ResultTarget()
        given = [JobInput("the input", Manifest("toy", each)) for each in inputs]
        return JobSpec(job, given, self.graph(), JobOptions(target, speculate=self.speculate))

    def graph(self):
        """Each block is a task, and the slots are as many as were picked."""
        graph, mapper = Graph(runtime="toy"), self.mapper
        reducer = replace(mapper, keys=0)

        def step(operator, *parents):
            payload = msgpack.encode(replace(operator, stage=len(graph.nodes)))
            return graph.add(Transform(parents, payload, f"step {len(graph.nodes)}"))

        def scan(index, *sides):
            return step(mapper, graph.add(Source((index,), Splitting(bytes_max=1))), *sides)

        def shuffled(parent, slots=self.slots):
            return graph.add(Exchange((parent,), "hash", partitions=slots))

        match self.shape:
            case "map":
                last = scan(0)
            case "group":
                last = step(reducer, shuffled(scan(0)))
            case "regroup":
                last = step(
                    reducer, shuffled(step(replace(mapper, keys=_REGROUP_KEYS), shuffled(scan(0))), 2)
                )
            case "join":
                last = step(reducer, shuffled(scan(0)), shuffled(scan(1)))
            case "broadcast":
                last = scan(0, graph.add(Exchange((scan(0),), "broadcast")))
        graph.add(Sink((last,)))
        return graph

    def answer(self, records):
        mapped = [(min(numbers) % self.mapper.keys, numbers) for _, numbers in records]
        if self.shape == "map":
            return mapped
        if self.shape == "broadcast":
            return [(sum(key for key, _ in mapped), numbers) for _, numbers in records]
        groups = _grouped(mapped)
        if self.shape == "regroup":
            return _grouped((min(numbers) % _REGROUP_KEYS, numbers) for _, numbers in groups)
        return groups

    def check(self, records, result, ordered=True):
        assert not self.poison, "a job with a bad record succeeded"
        assert sorted(numbers_in(result)) == sorted(numbers_in(records)), "records were lost or doubled"
        keys = [key for key, _ in result]
        if self.shape in ("map", "broadcast"):
            assert numbers_in(result) == numbers_in(records), "the order of the input was lost"
            assert self.shape == "map" or len(set(keys)) == 1, "tasks read different broadcasts"
        else:
            assert len(set(keys)) == len(keys), "a key was reduced twice"
            result = sorted(result)
        if not self.mapper.random:
            answer = self.answer(records)
            if self.shape == "regroup" or not ordered:  # The order of a key's numbers depends on the slots.
                answer, result = ([(key, sorted(each)) for key, each in side] for side in (answer, result))
            assert result == answer, f"the answer is {result}, not {answer}"


async def compile_stored(node, spec):
    """As SQL does, it has subjobs read the inputs first. The columns say how many numbers each had."""
    program = msgpack.decode(spec.request, type=Program)
    survey = Program("map", Operator(keys=0, seconds=program.survey_seconds), 1).graph()
    subjobs = {at: Subjob("survey", survey, given) for at, given in enumerate(spec.inputs)}
    counts = []
    for result in (await node.planning.results_of(spec, subjobs)).values():
        blocks = [decode(await node.store.blocks.load(block)) for block in result.blocks]
        counts.append(str(sum(len(numbers_in(records)) for records in blocks)))
    return replace(spec, graph=replace(program.graph(), columns=counts))


def _grouped(records):
    records = list(records)
    keys = sorted({key for key, _ in records})
    return [(key, numbers_in(record for record in records if record[0] == key)) for key in keys]


def numbers_in(records):
    return [number for _, numbers in records for number in numbers]
