"""Measures how many seconds the SO-101's pick-and-place simulates in a CPU-second, against so101-nexus.

The peer needs MuJoCo 3, so it gets an environment of its own, unless the path of that environment's Python is given.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import manipkit
from benchmarks.measure import install_beside, timed

PEER = "so101-nexus[mjbatch]==0.10.0"
ENV_ID = "manipkit/PickPlace-v0"
# The peer's task has one free object. In this style, the expert has grasped and carried it within `STEPS`.
ONE_OBJECT = {"distractors": 0, "style": "direct"}
WORLDS = 256
STEPS = 90
ROUNDS = 5
# The arm wanders by this share of each joint's range in a step, as in `benchmarks/nexus_peer.py`.
WANDER_SHARE = 0.01


def start_peer(python):
    """Start the process that times the peer's envs on request."""
    command = [python, "-W", "ignore", Path(__file__).with_name("nexus_peer.py")]
    variables = os.environ | {"MUJOCO_GL": "disable", "HF_HUB_DISABLE_TELEMETRY": "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)


def ask(peer, name):
    """Have the peer time its `single` or its `batched` env."""
    print(name, file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


def wandering_actions(env, steps):
    """Make a random walk of the joints' targets, from the middle of their ranges."""
    space = env.action_space
    rng = np.random.default_rng(0)
    walk = np.cumsum(rng.uniform(-WANDER_SHARE, WANDER_SHARE, (steps, *space.shape)), axis=0).clip(-0.5, 0.5)
    return (space.low + (0.5 + walk) * (space.high - space.low)).astype(space.dtype)


def expert_actions(env, steps):
    """Record the expert's actions, which grasp and carry the object in every world."""
    expert = manipkit.expert_for(env)
    env.reset(seed=0)
    actions = []
    for _ in range(steps):
        actions.append(expert())
        env.step(actions[-1])
    return actions


def simulated_seconds_per_cpu_second(env, actions, worlds):
    """Time the steps of an env."""
    env.reset(seed=0)
    cpu_s = timed(lambda: [env.step(action) for action in actions]).cpu_s
    return worlds * len(actions) / env.metadata["render_fps"] / cpu_s


def main():
    """Print the median speed of each env, and its median ratio to the peer's single env in the same round."""
    os.environ["MANIPKIT_THREADS"] = "1"
    batch = gym.make_vec(ENV_ID, WORLDS, **ONE_OBJECT)
    single = gym.make(ENV_ID, **ONE_OBJECT).unwrapped
    runs = {
        "manipkit, 256 worlds, wandering": (batch, wandering_actions(batch, STEPS), WORLDS),
        "manipkit, 256 worlds, grasping and carrying": (batch, expert_actions(batch, STEPS), WORLDS),
        "manipkit, one world, wandering": (single, wandering_actions(single, 2000), 1),
    }
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        python = sys.argv[1] if len(sys.argv) > 1 else install_beside(folder, PEER)
        with start_peer(python) as peer:
            for _ in range(ROUNDS):
                speeds = {f"so101-nexus, {name}": ask(peer, name) for name in ("single", "batched")}
                rounds.append(speeds | {name: simulated_seconds_per_cpu_second(*run) for name, run in runs.items()})

    for name in rounds[0]:
        speed = statistics.median(speeds[name] for speeds in rounds)
        ratio = statistics.median(speeds[name] / speeds["so101-nexus, single"] for speeds in rounds)
        print(f"{name:45} {speed:5.0f} simulated seconds per CPU-second, {ratio:4.1f}x")


if __name__ == "__main__":
    main()
