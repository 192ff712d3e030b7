"""How `collect` scales with workers and with episodes, and how soon `--help` answers."""

import statistics
import tempfile

from benchmarks.measure import run_manipkit


def collect(episodes, size, workers):
    with tempfile.TemporaryDirectory() as folder:
        options = ("--episodes", episodes, "--size", size, "--workers", workers, "--until", "horizon")
        return run_manipkit("collect", "pusht", folder, *options)


def main():
    collect(1, 96, 1)
    print(f"--help: {statistics.median(run_manipkit('--help').wall_s for _ in range(9)):.2f} s")
    for episodes, size in ((1000, 96), (200, 512)):
        ratios = [collect(episodes, size, 1).wall_s / collect(episodes, size, 2).wall_s for _ in range(3)]
        print(f"{episodes} episodes at {size} px: two workers are {statistics.median(ratios):.2f}x as fast as one")
    for size in (96, 512):
        few, many = collect(100, size, 2), collect(1000, size, 2)
        print(f"Peak memory at {size} px: {few.peak_mb:.0f} MB for 100 episodes, {many.peak_mb:.0f} MB for 1,000")


if __name__ == "__main__":
    main()
