"""Measures the CPU time to validate 2,000,000 numeric frames against robovet, and 500 episodes with video.

Each time is that of a whole command.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import manipkit
from benchmarks.editing import write_v2_dataset
from benchmarks.measure import run, run_manipkit
from benchmarks.synthetic import write_dataset

EPISODES = 10_000
FRAMES = 200
ROUNDS = 5
ROBOVET = Path(sys.executable).with_name("robovet")
BARE_READ = """
import pathlib, sys, pyarrow.parquet as pq
for path in pathlib.Path(sys.argv[1]).glob("data/*/*.parquet"):
    pq.ParquetFile(path).read(use_threads=False)
"""


def median_cpu_s(costs):
    """Give the median CPU-seconds of several runs of one command."""
    return statistics.median(cost.cpu_s for cost in costs)


def measure_rows():
    """Print the three tools' costs, and how ours grows with the dataset."""
    # The tiny dataset costs only the command's start-up.
    episode_counts = {"tiny": 2, "tenth": EPISODES // 10, "whole": EPISODES}
    our_costs = {size: [] for size in episode_counts}
    bare_costs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size, episodes in episode_counts.items():
            write_dataset(folder / size, episodes, FRAMES)
        for _ in range(ROUNDS):
            for size, costs in our_costs.items():
                costs.append(run_manipkit("validate", folder / size, "--strict"))
            bare_costs.append(run(sys.executable, "-c", BARE_READ, folder / "whole"))
        peer = run(ROBOVET, "doctor", folder / "whole")

    start_up_s = median_cpu_s(our_costs["tiny"])
    tenth_s = median_cpu_s(our_costs["tenth"])
    whole_s = median_cpu_s(our_costs["whole"])
    bare_s = median_cpu_s(bare_costs)
    growth = (whole_s - start_up_s) / (tenth_s - start_up_s)
    print(f"manipkit: {whole_s:.2f} s and {our_costs['whole'][0].peak_mb:.0f} MB")
    print(f"robovet: {peer.cpu_s:.1f} s and {peer.peak_mb:.0f} MB, which is {peer.cpu_s / whole_s:.1f}x ours")
    print(f"A bare read: {bare_s:.2f} s. Ours is {whole_s / bare_s:.1f}x that.")
    print(f"A tenth: {tenth_s:.2f} s. Less {start_up_s:.2f} s of start-up, the whole takes {growth:.1f}x that.")


def measure_videos(dataset):
    """Print the cost of a dataset with videos. Without one, make 500 episodes of two 640 x 480 cameras in AV1."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if dataset is None:
            manipkit.convert(write_v2_dataset(folder, "pick-place"), folder / "v3", to="v3.0")
            dataset = manipkit.merge([folder / "v3"] * 10, folder / "large")["dataset"]
        costs = [run_manipkit("validate", dataset) for _ in range(ROUNDS)]
    print(f"With videos: {median_cpu_s(costs):.1f} s and {costs[0].peak_mb:.0f} MB")


def main():
    """Measure both datasets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", help="A dataset with videos, in place of the one that is made.")
    options = parser.parse_args()
    measure_rows()
    measure_videos(options.videos)


if __name__ == "__main__":
    main()
