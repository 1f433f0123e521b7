"""Keeping a replica on loopback if the rest of its Ray is."""

import ray
from ray.serve._private import replica


def confine_replica() -> None:
    """Call it from a deployment's constructor.

    Just after that, Ray opens a gRPC port for each replica on every interface, and has no setting for it.
    This reaches into a private module, so tests/test_serving.py checks that it still works.
    """
    if ray.is_initialized() and (address := ray.util.get_node_ip_address()) == "127.0.0.1":
        add_port = replica.add_port_to_grpc_server  # type: ignore[attr-defined]
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, f"{address}:0")  # type: ignore[attr-defined]
