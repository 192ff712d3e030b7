"""A Ray cluster of two nodes on loopback, and what an episode costs its workers and its driver."""

import contextlib
import os
import tempfile
from pathlib import Path

import manipkit
from benchmarks.measure import bytes_in, cpu_seconds

RUNS = [("pusht", "lerobot", 1000), ("pusht", "lewm", 100), ("lift-bottle", "lerobot", 100)]


@contextlib.contextmanager
def two_nodes():
    # The second keeps Ray to 127.0.0.1. It must be set before Ray is imported.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        yield cluster
    finally:
        cluster.shutdown()


def main():
    with two_nodes() as cluster, tempfile.TemporaryDirectory() as folder:
        import ray

        ray.init(cluster.address, logging_level="ERROR", log_to_driver=False)
        for number, (task, layout, episodes) in enumerate(RUNS):
            out, options = Path(folder, str(number)), {"format": layout, "workers": 1}
            manipkit.collect(task, f"{out}-warm", episodes=9, ray=cluster.address, **options)
            whole = cpu_seconds(lambda: manipkit.collect(task, f"{out}-here", episodes=episodes, **options))  # noqa: B023
            driver = cpu_seconds(lambda: manipkit.collect(task, out, episodes=episodes, ray=cluster.address, **options))  # noqa: B023
            print(
                f"{task}, {layout}: {1000 * whole / episodes:.1f} ms an episode on one machine, "
                f"{1000 * driver / episodes:.1f} ms on a cluster's driver, {bytes_in(out) / episodes / 1000:.0f} kB"
            )
        ray.shutdown()


if __name__ == "__main__":
    main()
