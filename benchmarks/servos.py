"""Replays a real SO-101's actions open loop, and measures how far the simulated joints stray from the real ones.

    make bench-servos ARGS="DATASET [--fit]"

DATASET is a LeRobot v3.0 recording at 30 fps, in units of -100 to 100. `--fit` fits the servo on the first half of its
episodes. The errors are given for each half.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from manipkit import SO101, Outcome, TabletopSettings, TabletopTask
from manipkit.world.world import World

# The follower is still catching up with the leader when a recording begins.
SKIPPED_FRAMES = 15
JOINTS = 5
DEGREES_PER_UNIT = np.array(SO101.motor_units.half_spans_deg) / 100
# Without the arm's calibration, its joints are known only to a few degrees, which can put the fingers in the table.
HEIGHT_ABOVE_TABLE_M = 0.1

FIRST_GUESS = (9.0, 1 / 30, 0.6, 0.1)  # These are the arguments of `with_servo`.
SEARCH_FACTORS = (1.4, 1.15, 1.05)
# Each figure changes alone, and then the stiffness and the damping change together.
_FORWARDS = np.vstack([np.eye(4), [1, 0, 1, 0]])
SEARCH_DIRECTIONS = np.vstack([_FORWARDS, -_FORWARDS])
LEAST_GAIN_DEG = 0.003


class Recording(NamedTuple):
    """One episode's (frames, motors) actions and readings."""

    actions: np.ndarray
    readings: np.ndarray


class EmptyTable(TabletopTask):
    """An arm with nothing to do."""

    def build(self, scene):
        """Add nothing."""

    def reset(self, setup, rng):
        """Place nothing."""

    def instruction(self, setup):
        """Say what is going on."""
        return "Follow the recording."

    def evaluate(self, state):
        """Never succeed."""
        return Outcome(success=np.zeros(len(state), bool))


def read_recordings(dataset):
    """Read each episode of a dataset, without its first frames."""
    table = pq.read_table(dataset / "data")
    episode_of_row = table["episode_index"].to_numpy()
    actions = np.stack(table["action"].to_numpy())
    readings = np.stack(table["observation.state"].to_numpy())
    masks = [episode_of_row == episode for episode in np.unique(episode_of_row)]
    return [Recording(actions[rows][SKIPPED_FRAMES:], readings[rows][SKIPPED_FRAMES:]) for rows in masks]


def replay(robot, recording):
    """Start a robot in the recording's first pose, send it the actions, and give its (frames, motors) readings."""
    task_class = type("Replay", (EmptyTable,), {"robot": robot})
    task = task_class(TabletopSettings(joint_units="normalized", dr_scale=None))
    setup = task.dynamics.nominal_setup()
    setup["qpos"][task.arm.qpos_indices] = np.radians(recording.readings[0, :JOINTS] * DEGREES_PER_UNIT)
    task.scene.base_pose(setup)[2] += HEIGHT_ABOVE_TABLE_M
    world = World(task, 1)
    world.start([0], setup[None])

    states = np.empty(len(recording.actions), world.state.dtype)
    for frame, action in enumerate(recording.actions):
        states[frame] = world.state[0]
        world.step(action[None])
    return task.arm.motors.readings(states)


def rms_errors_deg(robot, recordings):
    """Give each joint's RMS error over all frames of the recordings, in degrees."""
    errors = np.vstack([replay(robot, recording) - recording.readings for recording in recordings])
    return np.sqrt(np.square(errors[:, :JOINTS] * DEGREES_PER_UNIT).mean(axis=0))


def with_servo(stiffness, delay_s, damping, friction):
    """Give an SO-101 whose servos have these figures."""
    mjcf = re.sub(r'damping="\S+" frictionloss="\S+"', f'damping="{damping}" frictionloss="{friction}"', SO101.arm_mjcf)
    return replace(SO101, arm_mjcf=mjcf, servo=replace(SO101.servo, stiffness=stiffness, delay_s=delay_s))


def fit(recordings):
    """Find the servo's figures that give the least mean error, and return the robot that has them."""
    figures = np.array(FIRST_GUESS)
    least_error = rms_errors_deg(with_servo(*figures), recordings).mean()
    # This is a pattern search. Friction and encoder steps make the error too rough for gradients.
    for factor in SEARCH_FACTORS:
        has_improved = True
        while has_improved:
            has_improved = False
            for direction in SEARCH_DIRECTIONS:
                candidate = figures * factor**direction
                error = rms_errors_deg(with_servo(*candidate), recordings).mean()
                if error < least_error - LEAST_GAIN_DEG:
                    figures = candidate
                    least_error = error
                    has_improved = True
    print("Stiffness {:.2f} Nm/rad, delay {:.4f} s, damping {:.3f} Nms/rad, friction {:.3f} Nm".format(*figures))
    return with_servo(*figures)


def main():
    """Print the errors of the shipped servo, or of a newly fitted one."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()

    recordings = read_recordings(arguments.dataset)
    middle = len(recordings) // 2
    robot = fit(recordings[:middle]) if arguments.fit else SO101
    for name, half in (("First half", recordings[:middle]), ("Second half", recordings[middle:])):
        errors = rms_errors_deg(robot, half)
        print(f"{name}: {np.round(errors, 2)} degrees, with a mean of {errors.mean():.2f}")


if __name__ == "__main__":
    main()
