"""CPU time to validate 2,000,000 numeric frames, against robovet and a bare pyarrow read. Each is a whole command."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import run, run_manipkit
from benchmarks.synthetic import write_dataset

EPISODES, FRAMES, ROUNDS = 10_000, 200, 5
BARE_READ = """
import pathlib, sys, pyarrow.parquet as pq
for path in pathlib.Path(sys.argv[1]).glob("data/*/*.parquet"):
    pq.ParquetFile(path).read(use_threads=False)
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        roots = {episodes: Path(name, str(episodes)) for episodes in (2, EPISODES // 10, EPISODES)}
        for episodes, root in roots.items():
            write_dataset(root, episodes, FRAMES)
        rounds = [
            [
                *(run_manipkit("validate", root, "--strict") for root in roots.values()),
                run(sys.executable, "-c", BARE_READ, roots[EPISODES]),
            ]
            for _ in range(ROUNDS)
        ]
        start_up, tenth, ours, bare = (
            statistics.median(cost.cpu_s for cost in costs) for costs in zip(*rounds, strict=True)
        )
        peer = run(Path(sys.executable).with_name("robovet"), "doctor", roots[EPISODES])
    print(f"manipkit: {ours:.2f} s and {rounds[0][2].peak_mb:.0f} MB")
    print(f"robovet: {peer.cpu_s:.1f} s and {peer.peak_mb:.0f} MB, which is {peer.cpu_s / ours:.1f}x ours")
    print(f"A bare read: {bare:.2f} s. Ours is {ours / bare:.1f}x that.")
    growth = (ours - start_up) / (tenth - start_up)
    print(f"A tenth: {tenth:.2f} s. Less {start_up:.2f} s of start-up, the whole takes {growth:.1f}x that.")


if __name__ == "__main__":
    main()
