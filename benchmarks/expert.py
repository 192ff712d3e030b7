"""How often the expert solves Push-T, and whether its actions work in gym-pusht."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq

import manipkit
from benchmarks.peers import THEIRS, reset_peer


def recorded_actions(root):
    """Each episode's seed and actions, from the files that LeRobot reads."""
    actions = np.array(pq.read_table(root / "data")["action"].to_pylist(), np.float32)
    for row in pq.read_table(root / "meta/episodes").to_pylist():
        yield row["seed"], actions[row["dataset_from_index"] : row["dataset_to_index"]]


def open_loop_coverage(root, friction=0.0):
    """The coverage at which each recorded episode ends in gym-pusht."""
    env, coverage = gym.make(THEIRS), []
    for seed, actions in recorded_actions(root):
        reset_peer(env, seed, friction)
        coverage.append([env.step(action)[-1]["coverage"] for action in actions][-1])
    return np.array(coverage)


def main():
    for friction in (0.0, 0.5):
        settings = {"contact_friction": friction}
        result = manipkit.eval("pusht", episodes=1000, settings=settings)
        rows = result["per_episode"]
        with tempfile.TemporaryDirectory() as folder:
            manipkit.collect("pusht", folder, episodes=300, settings=settings)
            coverage = open_loop_coverage(Path(folder), friction)
        print(
            f"Friction {friction}: {result['success_rate']:.1%} of 1,000 seeds solved, "
            f"median {result['median_solved_step']:g} steps, longest {max(row['length'] for row in rows)}, "
            f"{np.mean([row['bouts'] for row in rows]):.1f} bouts. Open loop in gym-pusht, "
            f"{(coverage >= 0.95).mean():.1%} of {len(coverage)} end at 0.95 coverage or more."
        )


if __name__ == "__main__":
    main()
