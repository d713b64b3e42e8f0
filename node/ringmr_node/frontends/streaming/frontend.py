"""From a streaming job's request to a job: outside programs that map, and others that reduce."""

import sys

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.model.graph import Environment, Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import check_name
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.reuse import Resubmission
from ringmr.model.sinks import DatasetTarget, ResultTarget, Target
from ringmr.model.submission import Input, InputObject
from ringmr.streaming.request import Operator, Programs, StreamingJob
from ringmr.streaming.settings import Settings
from ringmr.urls import is_url
from ringmr_node.connectors.folders.requests import folder_target
from ringmr_node.connectors.resubmitting import kept_input, kept_write, resubmission_of
from ringmr_node.node import Node

FRONTEND = "streaming"
RUNTIME = "ringmr_node.frontends.streaming.runtime"


def graph_of(request: StreamingJob, settings: Settings) -> Graph:
    graph = Graph(runtime=RUNTIME, code=msgspec.msgpack.encode(request.programs))
    graph.environment = Environment(attachments=request.attachments)
    file_bytes = settings.split_bytes_min, settings.split_bytes
    if not settings.input_ends_at_cr:  # Stored records end at a CR too, so a cut might fall inside a line.
        file_bytes = sys.maxsize, sys.maxsize
    splitting = Splitting("files", tasks=max(1, settings.maps), file_bytes=file_bytes)
    source = graph.add(Source(tuple(range(len(request.input))), splitting))
    last = graph.add(Transform((source,), msgspec.msgpack.encode(Operator("map", request.folders)), "map"))
    if settings.reduces:
        exchange = graph.add(Exchange((last,), "fixed", partitions=settings.reduces))
        reducing = msgspec.msgpack.encode(Operator("reduce"))
        last = graph.add(Transform((exchange,), reducing, "reduce", runs_empty=True))
    graph.add(Sink((last,), "text"))
    return graph


def _target(request: StreamingJob, settings: Settings, node: Node) -> Target:
    if (write := request.write) is None:
        return ResultTarget() if request.out is None else DatasetTarget(check_name(request.out))
    if (
        request.out
        or write.format not in (None, "text")
        or write.partition_by
        or write.compression
        or write.mode != "error"
    ):
        raise BadInput("a streaming job writes one new folder of text, so `write` takes only a path")
    return folder_target(
        replace(write, format="text", compression=settings.compression or None), node.secrets, is_hadoop=True
    )


def _as_text(given: Input) -> Input:
    """A program gets a file's lines as they are, whatever the file is called."""
    if isinstance(given, str) and is_url(given):
        given = InputObject(paths=[given])
    if isinstance(given, str) or not given.paths:
        return given
    return replace(given, format="text", options={"encoding": "utf-8", **given.options, "format": "text"})


def _resubmission(request: StreamingJob) -> Resubmission:
    inputs = [kept_input(given, with_files=True) for given in request.input]
    kept = replace(request, input=inputs, programs=Programs(), write=kept_write(request.write))
    return resubmission_of(FRONTEND, msgspec.msgpack.encode(kept), inputs)


async def submit(job: str, request: StreamingJob, node: Node, resumes: str | None = None) -> None:
    digest, settings = checksum(msgspec.json.encode(request)), Settings(request.programs)
    async with node.jobs.unless_resent(job, digest):
        inputs = await node.inputs.resolve_all(list(map(_as_text, request.input)))
        for given in inputs:
            if given.formats & {"file", "range"}:
                holds = "whole files" if "file" in given.formats else "no files"
                raise BadInput(f"{given.label} holds {holds}, and a streaming job reads lines")
        name = settings.given.get("mapreduce.job.name", "stream")[:200]
        target = _target(request, settings, node)
        options = JobOptions(target, resumes=resumes, resubmission=_resubmission(request))
        await node.jobs.submit(JobSpec(job, inputs, graph_of(request, settings), options), name, digest)
