"""The CPU that the viewer takes to play a live task, for each second of the task's time. Under 1 keeps up on a core."""

import functools

from benchmarks.measure import cpu_seconds
from manipkit.policies.player import Player
from manipkit.viewer.live import LivePanel
from manipkit.viewer.page import Page
from manipkit.viewer.server import LOOPBACK, serve

SECONDS = 20
RUNS = [
    ("pusht", "expert", {}),
    ("push-puck", "expert", {}),
    ("open-cabinet", "expert", {"obs_mode": "pointcloud"}),
    ("lift-bottle", "teacher", {}),
    ("lift-bottle", "student", {}),
    ("lift-bottle", "expert", {}),
]


def play(live, seconds):
    for _ in range(seconds * live.fps):
        live.tick()


def main():
    Page.is_watched = True  # The browser's own drawing is left out, since it is done on the user's machine.
    for task, policy, settings in RUNS:
        with serve(LOOPBACK, 0, task) as page:
            play(live := LivePanel(page, Player(task, policy, settings)), 1)
            cost = cpu_seconds(functools.partial(play, live, SECONDS)) / SECONDS
        print(f"{task}, {policy}, {settings}: {cost:.2f} CPU-seconds a second")


if __name__ == "__main__":
    main()
