"""Plants one weakness in a policy, and checks that `eval --vary all` finds it on the right axis and on no other.

The scripted policies are experts with one flaw. With `--learned FOLDER`, a camera policy is trained instead, on data
that varies along every axis but one.
"""

import argparse
from abc import abstractmethod
from pathlib import Path

import numpy as np

import manipkit
from manipkit.geometry import poses
from manipkit.scene.axes import HELD_OUT_AXES, Axis
from manipkit.world.policy import Policy

TASK = "pick-object"
FIXED_CAMERAS = {"appearance": {"camera_shift_m": 0, "camera_turn_deg": 0, "camera_fov_share": 0}}
SETTINGS = {"style": "direct", "distractors": 0, "randomisation": FIXED_CAMERAS}
HORIZON = {"max_episode_steps": 200}


class FlawedExpert(Policy):
    """The task's expert, which is told of a world that differs from the true one."""

    def reset(self, mask):
        self._expert = None

    def see(self, observer, state):
        if self._expert is None:
            # Each axis has a task of its own, which a policy is not meant to see. This one cheats, as an expert does.
            self._task = observer._dynamics._task
            self._expert = self._task.expert()
            self._first_state = state.copy()
        return self.belief(self._task, state.copy())

    def act(self, observation):
        return self._expert.act(observation)

    @abstractmethod
    def belief(self, task, state):
        """Change a copy of the state into what the policy takes it to be."""


class TrustsItsCamera(FlawedExpert):
    """Finds the object from its place in the front camera's image, as if that camera never moved."""

    def belief(self, task, state):
        rig = task.dynamics.workcell.camera_rig
        camera = rig.cameras["front"]
        scene = task.observer.visual_state(state)
        true_poses = rig.cpu_vision.aim(scene, "front", camera).views["pose"]
        usual_poses = poses.from_frame(scene.body_poses[:, rig.mounts[camera.mount]], camera.mounted_pose())

        position = task.target.position(state)
        rays = poses.rotate(usual_poses[:, 3:], poses.to_frame(true_poses, position))
        guess = usual_poses[:, :3] + rays * (position[:, 2:] - usual_poses[:, 2:3]) / rays[:, 2:]
        position[:] = np.where(task.is_held(state, task.target)[:, None], position, guess)
        return state


class IgnoresTheInstruction(FlawedExpert):
    """Goes for whichever object started farthest to the left."""

    def belief(self, task, state):
        items = [task.target, *task.distractors, *task.scene.clutter]
        picks = np.argmax([item.position(self._first_state)[:, 1] for item in items], axis=0)
        for number, item in enumerate(items[1:], 1):
            rows = picks == number
            target_poses = task.target.pose(state).copy()
            task.target.pose(state)[rows] = item.pose(state)[rows]
            item.pose(state)[rows] = target_poses[rows]
        return state


def learned_policy(folder, missing_axis):
    """Clone a camera policy from data that varies along every axis but one, and those that are held out."""
    axes = [axis for axis in Axis if axis != missing_axis and axis not in HELD_OUT_AXES.values()]
    settings = SETTINGS | HORIZON | {"vary": axes, "disturbance": 1, "cameras": [], "subtasks": False}
    manipkit.collect(TASK, folder / "dataset", episodes=1500, settings=settings)
    options = {"see": "cameras", "perception_updates": 8000, "updates": 10_000, "validation_episodes": 10}
    manipkit.train("bc", folder / "dataset", folder / "policy", video=False, **options)
    return folder / "policy"


def show(name, result):
    """Print the baseline's success, the lowest on each axis, and what was found."""
    print(f"{name}: {result['success_rate']:.0%} solved, weak on {', '.join(result['weak_axes']) or 'nothing'}")
    for axis in dict.fromkeys(each["axis"] for each in result["variations"]):
        rates = [each["success_rate"] for each in result["variations"] if each["axis"] == axis]
        print(f"  {axis:20}", *(f"{rate:5.0%}" for rate in rates), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=60)
    parser.add_argument("--learned", type=Path, metavar="FOLDER")
    parser.add_argument("--without", type=Axis, default=Axis.CAMERA_POSE, metavar="AXIS")
    options = parser.parse_args()
    common = {"episodes": options.episodes, "vary": "all"}

    if options.learned:
        policy = learned_policy(options.learned, options.without)
        show(f"Trained without {options.without}", manipkit.eval(TASK, policy=policy, settings=HORIZON, **common))
        return
    scripted = {"The expert": "expert", "Trusts its camera": TrustsItsCamera()}
    scripted["Ignores the instruction"] = IgnoresTheInstruction()
    for name, policy in scripted.items():
        show(name, manipkit.eval(TASK, policy=policy, settings=SETTINGS | HORIZON, **common))


if __name__ == "__main__":
    main()
