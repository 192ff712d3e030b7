"""Measures how often each arm task's expert succeeds, in each action mode, on evaluation seeds."""

import numpy as np

import manipkit

ACTION_MODES = ("ee_delta", "joint_target", "torque")
# Each run is a task, its number of episodes, and its settings.
RUNS = [
    ("push-puck", 500, {}),
    ("open-cabinet", 200, {"part": "door"}),
    ("open-cabinet", 200, {"part": "drawer"}),
    ("lift-bottle", 500, {}),
]


def descend_with_open_gripper(observations):
    """Act as a baseline that should never succeed, since it never grasps."""
    return np.tile([0, 0, -0.2, 0, 0, 0, -1], (len(observations), 1))


def main():
    """Print a line for each run, with a cell for each action mode, and then the baseline's line."""
    for task, episodes, settings in RUNS:
        cells = []
        invalid_episodes = 0
        for action_mode in ACTION_MODES:
            result = manipkit.eval(task, episodes=episodes, settings=settings | {"action_mode": action_mode})
            cells.append(f"{result['success_rate']:.1%} in {result['median_solved_step']:g} steps")
            invalid_episodes += result["invalid_episodes"]
        print(task, settings, cells, f"{invalid_episodes} invalid")

    result = manipkit.eval("lift-bottle", policy=descend_with_open_gripper, episodes=200, settings={"visual": False})
    print(f"lift-bottle, gripper open: {result['success_rate']:.1%}, {result['invalid_episodes']} invalid")


if __name__ == "__main__":
    main()
