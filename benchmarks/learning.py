"""Measures how often the shipped policies succeed. Given checkpoints of the lift as arguments, it measures those."""

import sys

import gymnasium as gym
import numpy as np

import manipkit
from benchmarks.peers import THEIRS

EPISODES = 200


def successes_in_gym_pusht(policy, seeds):
    """Say for each seed whether the policy meets gym-pusht's own rule: a coverage above 0.95 within 300 steps."""
    env = gym.make(THEIRS, obs_type=policy.settings["obs_type"])
    successes = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        policy.reset()
        terminated = truncated = False
        while not terminated and not truncated:
            observation, _, terminated, truncated, _ = env.step(policy.act(observation))
        successes.append(terminated)
    return np.array(successes)


def evaluate(task, policy, blank_cameras=False):
    """Evaluate a shipped policy or a checkpoint, and print its line."""
    result = manipkit.eval(task, policy=policy, episodes=EPISODES, blank_cameras=blank_cameras)
    label = f"{policy}, cameras blanked" if blank_cameras else policy
    low, high = result["success_rate_interval"]
    stages = ", ".join(f"{name} {rate:.1%}" for name, rate in result["milestone_rates"].items())
    print(
        f"{task}, {label}: {result['success_rate']:.1%} ({low:.1%} to {high:.1%}), "
        f"{stages}, median {result['median_solved_step']}, {result['invalid_episodes']} invalid"
    )


def main(*checkpoints):
    """Evaluate the given checkpoints, or every shipped policy if none is given."""
    if checkpoints:
        for checkpoint in checkpoints:
            evaluate("lift-bottle", checkpoint)
        return
    evaluate("lift-bottle", "teacher")
    evaluate("lift-bottle", "student")
    evaluate("lift-bottle", "student", blank_cameras=True)
    evaluate("pick-place", "bc-cameras")
    evaluate("pick-place", "bc-cameras", blank_cameras=True)
    for name in ("bc", "pusht/bc-cameras"):
        successes = successes_in_gym_pusht(manipkit.load_policy(name), range(EPISODES))
        print(f"{name} in gym-pusht: {successes.mean():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
