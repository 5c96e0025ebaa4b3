"""A real Ray cluster of two nodes, on loopback."""

import os
from contextlib import contextmanager
from unittest import mock

_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def start_two_node_cluster():
    """Yield a cluster whose nodes each have one CPU and one logical GPU, but no real device."""
    with mock.patch.dict(os.environ, _ENVIRONMENT):
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        # The head's API server asks for cloud metadata even with usage statistics off.
        with mock.patch.object(Node, "start_api_server"):
            cluster = Cluster()
            try:
                for _ in range(2):
                    cluster.add_node(
                        num_cpus=1,
                        num_gpus=1,
                        node_ip_address="127.0.0.1",
                        include_dashboard=False,
                        object_store_memory=400 << 20,
                    )
                yield cluster
            finally:
                cluster.shutdown()
