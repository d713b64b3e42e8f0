"""A front end is one folder and one line of registration."""

import json
import os
import re
from pathlib import Path

import pytest

import ringmr
import ringmr_node
from support.interfaces import Http

NODE = Path(ringmr_node.__file__).parent

TOY = {
    "__init__.py": "",
    "routes.py": '''
from aiohttp import web

from ringmr.model.graph import Graph, Sink, Source, Transform
from ringmr.model.plan import JobSpec
from ringmr_node.web.awaited import array_of, run_to_end
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.description import JSON, described
from ringmr_node.web.requests import NODE, body_of, request_id

routes = web.RouteTableDef()


@routes.post("/squares")
@described({200: {JSON: list[int]}}, body={JSON: int}, headers={"Toy-Name": "The job's name."})
async def squares(request):
    """The first squares."""
    body, graph = await body_of(request), Graph(runtime=f"{__package__}.runtime")
    graph.add(Sink((graph.add(Transform((graph.add(Source(())),), body)),), "jsonl"))
    spec = JobSpec(request_id(request), [], graph)
    result = await run_to_end(request, body, spec, request.headers["Toy-Name"])
    return await stream_chunks(request, array_of(request.app[NODE], result), {"Content-Type": JSON})
''',
    "runtime.py": """
from ringmr.data.encoding.blocks import Packer


def run(task):
    count, packer = int(task.spec.operators[0].payload), Packer("jsonl")
    lines = b"".join(b"%d\\n" % (n * n) for n in range(count))
    for block in [*packer.add(lines, count, ""), *packer.flush()]:
        task.write(0, block.data, block.records)
""",
}
# Every process of the node runs this, as if the folder and the line were in the package.
REGISTRATION = """
import os
from ringmr_node import frontends

frontends.__path__.append(os.path.dirname(__file__))
frontends.FRONTENDS += ("toy",)
"""


def test_a_new_front_end_runs_jobs_and_is_described(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    for name, source in TOY.items():
        (tmp_path / "toy" / name).write_text(source)
    (tmp_path / "sitecustomize.py").write_text(REGISTRATION)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with ringmr.local(1, workers=1) as ring:
        http = Http(ring.urls[0], ring.token)
        assert json.loads(http("POST", "/squares", b"4", {"Toy-Name": "four"}).body) == [0, 1, 4, 9]
        assert [job["name"] for job in http("GET", "/jobs").json()] == ["four"]
        described = http("GET", "/openapi.json").json()["paths"]["/squares"]["post"]
    assert (described["tags"], described["summary"]) == (["toy"], "The first squares.")
    assert [each["description"] for each in described["parameters"]] == ["The job's name."]


@pytest.mark.parametrize(
    ("folder", "exempt", "names"),
    [
        (NODE, {"frontends", "server"}, "duckdb|sqlglot|riak|mongo|couch"),
        (NODE / "frontends" / "scripts", set(), "duckdb|riak|mongo|couch|hadoop"),
    ],
)
def test_shared_code_names_no_front_end(folder, exempt, names):
    sources = [path for path in folder.rglob("*") if path.suffix in (".py", ".js")]
    shared = [path for path in sources if path.relative_to(folder).parts[0] not in exempt]
    assert shared
    assert [path for path in shared if re.search(names, path.read_text(), re.IGNORECASE)] == []
