"""How often each arm expert succeeds, in each action mode, on evaluation seeds."""

import numpy as np

import manipkit

RUNS = [
    ("push-puck", 500, {}),
    ("open-cabinet", 200, {"part": "door"}),
    ("open-cabinet", 200, {"part": "drawer"}),
    ("lift-bottle", 500, {}),
]


def open_handed(observations):
    return np.tile([0, 0, -0.2, 0, 0, 0, -1], (len(observations), 1))


def main():
    for task, episodes, settings in RUNS:
        results = [
            manipkit.eval(task, episodes=episodes, settings=settings | {"action_mode": mode})
            for mode in ("ee_delta", "joint_target", "torque")
        ]
        cells = [f"{each['success_rate']:.1%} in {each['median_solved_step']:g} steps" for each in results]
        print(task, settings, cells, f"{sum(each['invalid_episodes'] for each in results)} invalid")
    result = manipkit.eval("lift-bottle", policy=open_handed, episodes=200, settings={"visual": False})
    print(f"lift-bottle, gripper open: {result['success_rate']:.1%}, {result['invalid_episodes']} invalid")


if __name__ == "__main__":
    main()
