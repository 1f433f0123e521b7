"""Checking that the workers' nodes see the same folders as this command."""

import contextlib
import uuid
from collections.abc import Sequence
from typing import Any

from upath import UPath

from raygan.errors import RayganError
from raygan.files import is_local, is_storage_error, locate, write_atomically

ANSWER_SECONDS = 60


class Reach:
    """Asks each node once. One that does not answer is dying, and is passed over."""

    def __init__(self, out: UPath, inputs: Sequence[UPath] = ()) -> None:
        self._out, self._inputs = out, inputs
        self._asked: set[str] = set()

    def check(self, kind: str) -> None:
        """On the nodes that have this kind of resource."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if all(map(is_local, (self._out, *self._inputs))):
            self._asked.add(ray.get_runtime_context().get_node_id())
        nodes = [
            node
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get(kind) and node["NodeID"] not in self._asked
        ]
        if not nodes:
            return
        self._asked |= {node["NodeID"] for node in nodes}
        # A folder of the same name may be the node's own, so it must show a file that is new.
        marker = self._out / f".{uuid.uuid4().hex}.partial"
        wanted = [(str(self._out), str(marker)), *((str(place), str(place)) for place in self._inputs)]
        write_atomically(marker, b"")
        try:
            task: Any = ray.remote(num_cpus=0, max_retries=0)(_first_unseen)
            answers = {
                task.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)
                ).remote(wanted): node
                for node in nodes
            }
            for answer in ray.wait(list(answers), num_returns=len(answers), timeout=ANSWER_SECONDS)[0]:
                with contextlib.suppress(ray.exceptions.RayError):
                    if unseen := ray.get(answer):
                        raise RayganError(
                            f"The node {answers[answer]['NodeManagerAddress']} cannot reach {unseen}.\n"
                            "Give a URL that every node has access to, or a folder that all mount."
                        )
        finally:
            marker.unlink(missing_ok=True)


def _first_unseen(wanted: list[tuple[str, str]]) -> str | None:
    for name, location in wanted:
        try:
            path = locate(location)
            if is_local(path) and path.parent.is_dir():
                next(path.parent.iterdir(), None)  # NFS trusts an old listing until the folder is opened.
            if not path.exists():
                return name
        except Exception as error:
            if not (is_storage_error(error) or isinstance(error, RayganError)):
                raise
            return f"{name} ({error})"
    return None
