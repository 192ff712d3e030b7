"""Measures how `collect` scales with workers and with episodes, and how soon `--help` answers."""

import statistics
import tempfile

from benchmarks.measure import run_manipkit

ROUNDS = 3
HELP_ROUNDS = 9


def collect(episodes, size, workers):
    """Record 200-step Push-T episodes into a temporary folder, and give the command's `Cost`."""
    with tempfile.TemporaryDirectory() as folder:
        options = ("--episodes", episodes, "--size", size, "--workers", workers, "--until", "horizon")
        return run_manipkit("collect", "pusht", folder, *options)


def gain_of_a_second_worker(episodes, size):
    """Give how many times as fast two workers are as one, in wall time."""
    one_worker = collect(episodes, size, workers=1)
    two_workers = collect(episodes, size, workers=2)
    return one_worker.wall_s / two_workers.wall_s


def main():
    """Print the time of `--help`, the gain of a second worker, and the peak memory."""
    collect(1, 96, workers=1)  # This compiles the kernels.
    help_s = statistics.median(run_manipkit("--help").wall_s for _ in range(HELP_ROUNDS))
    print(f"--help: {help_s:.2f} s")

    for episodes, size in ((1000, 96), (200, 512)):
        gain = statistics.median(gain_of_a_second_worker(episodes, size) for _ in range(ROUNDS))
        print(f"{episodes} episodes at {size} px: two workers are {gain:.2f}x as fast as one")

    for size in (96, 512):
        few = collect(100, size, workers=2)
        many = collect(1000, size, workers=2)
        print(f"Peak memory at {size} px: {few.peak_mb:.0f} MB for 100 episodes, {many.peak_mb:.0f} MB for 1,000")


if __name__ == "__main__":
    main()
