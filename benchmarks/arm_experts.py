"""Measures how often the puck's, the cabinet's and the lift's experts succeed, on each robot and in each mode."""

import argparse

import numpy as np

import manipkit
from manipkit.robots.catalog import ROBOTS

ACTION_MODES = ("joint_position", "ee_pose", "joint_target", "ee_delta", "torque")
# Each run is a task and its settings.
RUNS = [
    ("push-puck", {}),
    ("open-cabinet", {"part": "door"}),
    ("open-cabinet", {"part": "drawer"}),
    ("lift-bottle", {}),
]


def descend_with_open_gripper(observations):
    """Act as a baseline that should never succeed, since it never grasps."""
    return np.tile([0, 0, -0.2, 0, 0, 0, -1], (len(observations), 1))


def describe(result):
    """Give an evaluation's success rate, its median time to succeed, and any episodes that MuJoCo found unstable."""
    text = f"{result['success_rate']:.1%}"
    if result["median_solved_step"] is not None:
        text += f" in {result['median_solved_step'] / result['settings']['fps']:.1f} s"
    if result["invalid_episodes"]:
        text += f", {result['invalid_episodes']} invalid"
    return text


def main():
    """Print a table with a row for each run and robot and a column for each action mode, and then the baseline."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--robots", nargs="+", default=list(ROBOTS), help="names, or paths of robot files")
    parser.add_argument("--modes", nargs="+", default=ACTION_MODES, choices=ACTION_MODES)
    parser.add_argument("--fps", type=int, help="the robot's own by default")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    sample = {"episodes": options.episodes, "workers": options.workers}

    print("| Task | Robot |", " | ".join(options.modes), "|")
    print("|---" * (2 + len(options.modes)) + "|")
    for task, task_settings in RUNS:
        for robot in options.robots:
            cells = []
            for action_mode in options.modes:
                settings = task_settings | {"robot": robot, "action_mode": action_mode, "fps": options.fps}
                cells.append(describe(manipkit.eval(task, settings=settings, **sample)))
            print("|", ", ".join([task, *task_settings.values()]), f"| {robot} |", " | ".join(cells), "|", flush=True)

    result = manipkit.eval("lift-bottle", policy=descend_with_open_gripper, settings={"visual": False}, **sample)
    print(f"\nlift-bottle, gripper open: {describe(result)}")


if __name__ == "__main__":
    main()
