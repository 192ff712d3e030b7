"""Measures how often the shipped policies succeed. Given checkpoints of the lift as arguments, it measures those."""

import sys

import gymnasium as gym
import numpy as np

import manipkit
from benchmarks.peers import THEIRS
from manipkit.policies.learned.checkpoint import SHIPPED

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


def evaluate_on_lift(policy, blank_cameras=False):
    """Evaluate a shipped policy or a checkpoint on the lift, and print its line."""
    result = manipkit.eval("lift-bottle", policy=policy, episodes=EPISODES, blank_cameras=blank_cameras)
    label = f"{policy}, cameras blanked" if blank_cameras else policy
    low, high = result["success_rate_interval"]
    lifted_rate = result["milestone_rates"]["lifted"]
    print(
        f"{label}: {result['success_rate']:.1%} ({low:.1%} to {high:.1%}), "
        f"lifted {lifted_rate:.1%}, median {result['median_solved_step']}, {result['invalid_episodes']} invalid"
    )


def main(*checkpoints):
    """Evaluate the given checkpoints, or every shipped policy if none is given."""
    if checkpoints:
        for checkpoint in checkpoints:
            evaluate_on_lift(checkpoint)
        return
    evaluate_on_lift("teacher")
    evaluate_on_lift("student")
    evaluate_on_lift("student", blank_cameras=True)
    for name in ("bc", "bc-cameras"):
        successes = successes_in_gym_pusht(manipkit.load_policy(SHIPPED / "pusht" / name), range(EPISODES))
        print(f"{name} in gym-pusht: {successes.mean():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
