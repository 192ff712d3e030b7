"""Measures the CPU time of an evaluation's step with two 256 px cameras, against so101-nexus on Mesa.

The peer needs MuJoCo 3, so it gets an environment of its own, unless the path of that environment's Python is given.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import manipkit
from benchmarks.measure import install_beside, timed
from benchmarks.so101 import PEER, ask
from manipkit.policies.player import DEFAULT_BATCH_SIZE, Player

TASK = "pick-place"
ROUNDS = 3
EPISODES = 200


class Replay:
    """A policy that is shown every image, and takes no time: it repeats the actions that the expert took."""

    def __init__(self, episodes):
        player = Player(TASK, "expert", {})
        player.scripted_batch_size = episodes
        self._actions = [episode.actions for job in player.jobs(range(episodes), "solved") if job for episode in job()]

    def start(self):
        self._next_seed = 0
        return self

    def reset(self, mask):
        self._batch = self._actions[self._next_seed : self._next_seed + len(mask)]
        self._next_seed += len(mask)
        self._step = -1

    def act(self, observations):
        self._step += 1
        return np.array([actions[min(self._step, len(actions) - 1)] for actions in self._batch])


def evaluate(policy, episodes, **camera):
    """Give the duration of a whole evaluation, and the steps that its episodes took until they were solved."""
    settings = {"obs_mode": "features", "camera_cfgs": {"width": 256, "height": 256, **camera}}
    results = []
    duration = timed(
        lambda: results.append(manipkit.eval(TASK, policy=policy.start(), episodes=episodes, settings=settings))
    )
    return duration, sum(row["length"] for row in results[0]["per_episode"])


def start_peer(python):
    """Start the process that times the peer's env on request."""
    command = [python, "-W", "ignore", Path(__file__).with_name("nexus_cameras.py")]
    variables = os.environ | {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)


def main():
    """Print each side's median CPU time for a step, with and without shadows, and then our time for a long run."""
    policy = Replay(EPISODES)
    evaluate(policy, 1)
    with tempfile.TemporaryDirectory() as folder:
        python = sys.argv[1] if len(sys.argv) > 1 else install_beside(folder, PEER)
        with start_peer(python) as peer:
            for name, camera in {"default": {}, "no shadows": {"shadows": False}}.items():
                rounds = []
                for _ in range(ROUNDS):
                    duration, steps = evaluate(policy, DEFAULT_BATCH_SIZE, **camera)
                    rounds.append((1000 * duration.cpu_s / steps, 1000 * ask(peer, name)))
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                print(f"{name:12} {ours:.2f} ms against {theirs:.0f} ms, {theirs / ours:.0f}x", flush=True)
    duration, steps = evaluate(policy, EPISODES)
    print(f"{EPISODES} episodes, {steps:,} steps: {duration.wall_s:.0f} s of wall time")


if __name__ == "__main__":
    main()
