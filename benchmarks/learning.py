"""How often the shipped policies succeed. Name other checkpoints of the lift task to have them judged alike."""

import sys

import gymnasium as gym
import numpy as np

import manipkit
from benchmarks.peers import THEIRS

EPISODES = 200


def successes_in_gym_pusht(policy, seeds):
    """By its own rule: a coverage above 0.95 within 300 steps."""
    env, successes = gym.make(THEIRS, obs_type=policy.settings["obs_type"]), []
    for seed in seeds:
        (observation, _), terminated, truncated = env.reset(seed=seed), False, False
        policy.reset()
        while not terminated and not truncated:
            observation, _, terminated, truncated, _ = env.step(policy.act(observation))
        successes.append(terminated)
    return np.array(successes)


def lift(policy, blank_cameras=False):
    result = manipkit.eval("lift-bottle", policy=policy, episodes=EPISODES, blank_cameras=blank_cameras)
    (low, high), stages = result["success_rate_interval"], result["milestone_rates"]
    print(
        f"{policy}{', cameras blanked' * blank_cameras}: {result['success_rate']:.1%} ({low:.1%} to {high:.1%}), "
        f"lifted {stages['lifted']:.1%}, median {result['median_solved_step']}, {result['invalid_episodes']} invalid"
    )


def main():
    for policy in sys.argv[1:] or ("teacher", "student"):
        lift(policy)
    if not sys.argv[1:]:
        lift("student", blank_cameras=True)
        print(f"bc in gym-pusht: {successes_in_gym_pusht(manipkit.load_policy('bc'), range(EPISODES)).mean():.1%}")


if __name__ == "__main__":
    main()
