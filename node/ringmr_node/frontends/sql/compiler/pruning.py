"""Drops the columns that nothing reads, so that scans decode and shuffles carry no more than needed."""

from collections import defaultdict
from dataclasses import replace

from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.estimates import width_of
from ringmr_node.frontends.sql.compiler.nodes import Definition, Node, Project


def pruned(root: Node, wanted: list[str], definitions: list[Definition]) -> Node:
    """Also changes the definitions."""
    read: dict[Definition, set[str]] = defaultdict(set)
    root = _prune(root, set(wanted), read)
    for definition in reversed(definitions):
        definition.node = _prune(definition.node, read[definition], read)
    return root


def _prune(node: Node, wanted: set[str], read: dict[Definition, set[str]]) -> Node:
    """The node with just the wanted ones of its columns."""
    node = _narrowed(node, wanted, read)
    if isinstance(node, nodes.Apply) and node.id not in wanted:
        return _prune(node.child, wanted, read)
    if isinstance(node, nodes.Combine):
        needs = [{each[at] for each in node.origins.values()} for at in range(len(node.children))]
        node = node.over(
            *(_prune(child, need, read) for child, need in zip(node.children, needs, strict=True))
        )
    else:
        needed = node.refs.union(node.kept if isinstance(node, nodes.Computing) else wanted)
        children = []
        for at, child in reversed(list(enumerate(node.children))):  # The second may read the first.
            children.append(
                _prune(child, set(node.results if at and isinstance(node, nodes.Apply) else needed), read)
            )
            needed |= children[-1].free
        node = node.over(*reversed(children))
    if isinstance(node, Project) and not node.values:
        return node.child
    return (
        node
        if wanted.issuperset(node.columns)
        else Project((node,), [id for id in node.columns if id in wanted], {})
    )


def _narrowed(node: Node, wanted: set[str], read: dict[Definition, set[str]]) -> Node:
    match node:
        case nodes.Scan(stored=stored):
            # Rows cannot be counted without a column.
            narrowest = min(stored, key=lambda id: width_of(node.table.schema[stored[id]]))
            return replace(
                node, stored={id: stored[id] for id in [id for id in stored if id in wanted] or [narrowest]}
            )
        case nodes.Shared():
            origins = {id: origin for id, origin in node.origins.items() if id in wanted}
            read[node.definition].update(origins.values())
            return replace(node, origins=origins)
        case nodes.Computing():
            kept = [id for id in node.kept if id in wanted or isinstance(node, nodes.Group)]
            values = {id: term for id, term in node.values.items() if id in wanted or term.expands}
            if isinstance(node, nodes.Window) and not values:
                return Project(node.children, kept, {})
            return replace(node, kept=kept, values=values)
        case nodes.Join():
            return replace(node, kept=[id for id in node.columns if id in wanted])
        case nodes.Recursion():  # The next step may read any.
            return node
        case nodes.Combine(operator="UNION ALL"):
            return replace(node, origins={id: each for id, each in node.origins.items() if id in wanted})
    return node
