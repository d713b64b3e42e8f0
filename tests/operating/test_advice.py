import pytest
from msgspec.structs import replace

from ringmr_node.cluster.layout import Layout
from ringmr_node.monitoring.problems import problems_of


@pytest.mark.parametrize(("host", "up_helps"), [("127.0.0.1", True), ("10.0.0.1", False)])
def test_up_is_advised_only_where_it_would_not_found_another_ring(ring, host, up_helps):
    status = ring.status()
    nodes = [replace(node, url=node.url.replace("127.0.0.1", host)) for node in status.nodes]
    nodes[2] = replace(nodes[2], state="dead", load=None)
    problems = problems_of(replace(status, nodes=nodes), Layout.founding(nodes[0].id, 1))
    advised = {problem.kind: "`ringmr up" in problem.advice for problem in problems}
    assert advised["dead"] == advised["few_copies"] == up_helps
