"""CPU time, wall time and peak memory."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

# On Linux a child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024)
"""


@dataclass
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float
    """Of the largest process."""


def run_manipkit(*arguments):
    return run(sys.executable, "-m", "manipkit", *arguments)


def run(*arguments):
    """The cost of a whole command, start-up and workers included."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return Cost(*map(float, result.stdout.split()))


def cpu_seconds(work):
    """Of all this process's threads, and of the children that it waits for."""
    before, children = time.process_time(), sum(os.times()[2:4])
    work()
    return time.process_time() - before + sum(os.times()[2:4]) - children


def bytes_in(folder, pattern="*"):
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())
