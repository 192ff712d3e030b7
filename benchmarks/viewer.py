"""Measures the viewer's CPU-seconds for each second of a live task. Below 1, it keeps up on one core.

The browser's drawing is left out, since that is done on the user's machine.
"""

from benchmarks.measure import cpu_seconds
from manipkit.policies.player import Player
from manipkit.viewer.live import LivePanel
from manipkit.viewer.page import Page
from manipkit.viewer.server import LOOPBACK, serve

SECONDS = 20
WARM_UP_SECONDS = 1
# Each run is a task, a policy, and the task's settings.
RUNS = [
    ("pusht", "expert", {}),
    ("push-puck", "expert", {}),
    ("open-cabinet", "expert", {"obs_mode": "pointcloud"}),
    ("lift-bottle", "teacher", {}),
    ("lift-bottle", "student", {}),
    ("lift-bottle", "expert", {}),
]


def play(panel, seconds):
    """Play this many seconds of the task's time, as fast as possible."""
    for _ in range(seconds * panel.fps):
        panel.tick()


def main():
    """Print a line for each run."""
    Page.is_watched = True  # Otherwise the panel would pause, since no browser has the page open.
    for task, policy, settings in RUNS:
        with serve(LOOPBACK, 0, task) as page:
            panel = LivePanel(page, Player(task, policy, settings))
            play(panel, WARM_UP_SECONDS)
            load = cpu_seconds(play, panel, SECONDS) / SECONDS
        print(f"{task}, {policy}, {settings}: {load:.2f} CPU-seconds a second")


if __name__ == "__main__":
    main()
