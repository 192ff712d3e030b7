"""Measures how often the expert solves Push-T, and whether its recorded actions also work in gym-pusht."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq

import manipkit
from benchmarks.peers import THEIRS, reset_peer


def recorded_actions(root):
    """Yield each episode's seed and its (steps, 2) actions, from the files that LeRobot reads."""
    actions = np.array(pq.read_table(root / "data")["action"].to_pylist(), np.float32)
    for episode in pq.read_table(root / "meta/episodes").to_pylist():
        yield episode["seed"], actions[episode["dataset_from_index"] : episode["dataset_to_index"]]


def open_loop_coverage(root, friction=0.0):
    """Replay each episode of a dataset in gym-pusht, and give the (episodes,) coverages at which they end."""
    env = gym.make(THEIRS)
    coverages = []
    for seed, actions in recorded_actions(root):
        reset_peer(env, seed, friction)
        for action in actions:
            *_, info = env.step(action)
        coverages.append(info["coverage"])
    return np.array(coverages)


def main():
    """Print a line for each friction."""
    for friction in (0.0, 0.5):
        settings = {"contact_friction": friction}
        result = manipkit.eval("pusht", episodes=1000, settings=settings)
        longest = max(episode["length"] for episode in result["per_episode"])
        mean_bouts = np.mean([episode["bouts"] for episode in result["per_episode"]])

        with tempfile.TemporaryDirectory() as folder:
            manipkit.collect("pusht", folder, episodes=300, settings=settings)
            coverages = open_loop_coverage(Path(folder), friction)
        print(
            f"Friction {friction}: {result['success_rate']:.1%} of 1,000 seeds solved, "
            f"median {result['median_solved_step']:g} steps, longest {longest}, "
            f"{mean_bouts:.1f} bouts. Open loop in gym-pusht, "
            f"{(coverages >= 0.95).mean():.1%} of {len(coverages)} end at 0.95 coverage or more."
        )


if __name__ == "__main__":
    main()
