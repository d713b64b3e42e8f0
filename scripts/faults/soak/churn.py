"""What happens to nodes. After each harm the ring has as many as before, and is settled."""

from collections.abc import Callable

from faults.nodes import Node
from faults.rig import Rig


def kill(rig: Rig, node: Node) -> None:
    node.kill()
    node.start()


def restart(rig: Rig, node: Node) -> None:
    node.terminate()
    node.start()


def replace(rig: Rig, node: Node) -> None:
    node.wipe()
    rig.add()


def forget(rig: Rig, node: Node) -> None:
    """Replace it, and then give it up."""
    (name,) = (each.id for each in rig.ring.status().nodes if each.url == node.url and each.load)
    replace(rig, node)
    rig.settle()
    rig.ring.forget(name)


def leave(rig: Rig, node: Node) -> None:
    rig.ring.leave(node.url)
    node.await_exit()
    replace(rig, node)


HARMS: list[Callable[[Rig, Node], None]] = [kill, replace, restart, leave, forget]
