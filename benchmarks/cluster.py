"""Measures an episode's CPU time on one machine, and the part of it that stays with the driver of a Ray cluster."""

import contextlib
import os
import tempfile
from pathlib import Path

import manipkit
from benchmarks.measure import bytes_in, cpu_seconds

# Each run is a task, a dataset layout, and a number of episodes.
RUNS = [("pusht", "lerobot", 1000), ("pusht", "lewm", 100), ("lift-bottle", "lerobot", 100)]
WARM_UP_EPISODES = 9


@contextlib.contextmanager
def two_nodes():
    """Run a Ray cluster of two one-core nodes on loopback, for the duration of the block."""
    # The second variable keeps Ray to 127.0.0.1. It must be set before Ray is imported.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        yield cluster
    finally:
        cluster.shutdown()


def compare(address, folder, task, layout, episodes):
    """Record the same episodes in this process and on the cluster, and print this process's CPU time for each."""
    options = {"format": layout, "workers": 1}
    manipkit.collect(task, folder / "warm-up", episodes=WARM_UP_EPISODES, ray=address, **options)
    local_s = cpu_seconds(manipkit.collect, task, folder / "local", episodes=episodes, **options)
    driver_s = cpu_seconds(manipkit.collect, task, folder / "cluster", episodes=episodes, ray=address, **options)
    episode_kb = bytes_in(folder / "cluster") / episodes / 1000
    print(
        f"{task}, {layout}: {1000 * local_s / episodes:.1f} ms an episode on one machine, "
        f"{1000 * driver_s / episodes:.1f} ms on a cluster's driver, {episode_kb:.0f} kB"
    )


def main():
    """Start a cluster, and print a line for each run."""
    with two_nodes() as cluster, tempfile.TemporaryDirectory() as folder:
        import ray

        ray.init(cluster.address, logging_level="ERROR", log_to_driver=False)
        for task, layout, episodes in RUNS:
            compare(cluster.address, Path(folder, f"{task}-{layout}"), task, layout, episodes)
        ray.shutdown()


if __name__ == "__main__":
    main()
