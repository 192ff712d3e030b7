"""Measures CPU time, wall time, peak memory and size on disk."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# On Linux a child's peak memory starts from its parent's, so this small process stands between the two.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024)
"""


@dataclass
class Duration:
    """How long something took, in CPU-seconds over all threads and in seconds of wall time."""

    cpu_s: float
    wall_s: float


@dataclass
class Cost(Duration):
    """What a whole command took, with its start-up and its workers."""

    peak_mb: float
    """The peak memory of its largest process."""


def run_manipkit(*arguments):
    """Run the `manipkit` command with these arguments, and give its `Cost`."""
    return run(sys.executable, "-m", "manipkit", *arguments)


def run(*arguments):
    """Run a program with its arguments, and give its `Cost`."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)
    cpu_s, wall_s, peak_mb = map(float, result.stdout.split())
    return Cost(cpu_s, wall_s, peak_mb)


def install_beside(folder, *requirements):
    """Install packages in a new environment, and give the path of its Python. This is for peers that need MuJoCo 3."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = Path(folder, "bin/python")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
    subprocess.run([*install, *requirements], check=True)
    return python


def timed(function, /, *arguments, **keywords):
    """Call a function, and give the `Duration` of the call in this process."""
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    function(*arguments, **keywords)
    return Duration(time.process_time() - cpu_start, time.perf_counter() - wall_start)


def cpu_seconds(function, /, *arguments, **keywords):
    """Call a function, and give the CPU-seconds of all this process's threads and of the children that it waits for."""
    children_before = _children_cpu_seconds()
    own_seconds = timed(function, *arguments, **keywords).cpu_s
    return own_seconds + _children_cpu_seconds() - children_before


def _children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def bytes_in(folder, pattern="*"):
    """Give the total size of the files under a folder whose names match a pattern."""
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file())
