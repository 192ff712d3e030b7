"""Measures the expert of each task of the suite on each robot, in the default style and on evaluation seeds."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import manipkit
from manipkit import ServingTray, SuiteTask, poses
from manipkit.policies.exploration import random_policy
from manipkit.scene.choice import Choice
from manipkit.tasks import catalog
from manipkit.world.rollout import rollout
from manipkit.world.task import judge
from manipkit.world.world import World

ONE_ARM_ROBOTS = ("so101", "panda", "ur5e")
BATCH = 100
MOVED_M = 0.01
IDLE_DEG_S = 3  # A frame in which no joint moves faster than this does not count as work.
SATURATED_SHARE = 0.002  # An action saturates within this share of its range from a bound.

# An object is knocked once it has been raised this far, and held for up to this much longer.
RAISED_M = 0.01
MAX_KNOCK_DELAY_S = 1.5
# It is put this far clear of the fingers, and flies off with this speed and spin.
KNOCK_CLEARANCE_M = 0.015
KNOCK_M_S = 0.1
KNOCK_RAD_S = 3
FORCED_OPEN_S = 0.5
CENTERED_M = 0.01  # An object that is held within this distance of its centre may leave on either side.


def suite_pairs():
    """List each task of the suite with each robot that it is meant for."""
    pairs = []
    for entry in manipkit.list():
        if issubclass(catalog.task_type(entry.env_id), SuiteTask):
            robots = [robot for robot in ONE_ARM_ROBOTS if robot in entry.robots] or entry.robots
            pairs += [(entry.name, robot) for robot in robots]
    return pairs


def make(name, **settings):
    """Make a task and its expert."""
    entry = catalog.find(name)
    task = catalog.make_task(entry.env_id, settings)
    return task, catalog.make_expert(entry, task, "")


def describe_episode(task, episode):
    """Give the figures of one demonstration."""
    outcome = judge(task, episode.states)
    joints = np.hstack([arm.joint_positions(episode.states) for arm in task.scene.arms.values()])
    low = np.array(task.dynamics.action.low)
    high = np.array(task.dynamics.action.high)
    room = np.minimum(episode.actions - low, high - episode.actions) / (high - low)
    return {
        "solved": outcome.solved[-1],
        "moved": outcome.metrics.get("distractor_shift", np.zeros(1)).max() > MOVED_M,
        "seconds": len(episode) / task.fps,
        "speeds": np.degrees(np.abs(np.diff(joints, axis=0)).max(axis=1)) * task.fps,
        "saturated": (room < SATURATED_SHARE).any(axis=1).mean(),
    }


def demonstrations(name, robot, episodes):
    """Give a row of the table for the expert's episodes. One counts as solved only if it ends so."""
    task, expert = make(name, robot=robot)
    rows = []
    for start in range(0, episodes, BATCH):
        seeds = range(start, min(start + BATCH, episodes))
        rows += [describe_episode(task, episode) for episode in rollout(task, expert, seeds, task.horizon, "solved")]
    figures = {key: [row[key] for row in rows] for key in rows[0]}
    speeds = np.concatenate(figures["speeds"])
    seconds = "{:.0f} to {:.0f} s".format(*np.percentile(figures["seconds"], [5, 95]))
    speed = "{:.0f}, {:.0f}, {:.0f}".format(*np.percentile(speeds[speeds > IDLE_DEG_S], [50, 90, 99]))
    solved, moved, saturated = (f"{np.mean(figures[key]):.1%}" for key in ("solved", "moved", "saturated"))
    return [solved, moved, seconds, speed, saturated]


def share_ever_solved(task, policy, episodes, steps):
    """Give a cell with the share of a policy's episodes that are solved at any step."""
    solved = []
    for start in range(0, episodes, BATCH):
        played = rollout(task, policy, range(start, min(start + BATCH, episodes)), steps, "solved")
        solved += [judge(task, episode.states).solved.any() for episode in played]
    return [f"{np.mean(solved):.1%}"]


def random_successes(name, robot, episodes):
    """Give the share of episodes that `--policy random` ever solves."""
    task, _ = make(name, robot=robot)
    return share_ever_solved(task, random_policy(catalog.find(name), task), episodes, task.horizon)


class NextOption(Choice):
    """Stands for the option after the one that the episode picked."""

    def index(self, state):
        """Give the index of the wrong option."""
        return (super().index(state) + 1) % len(self.options)

    def chosen(self, setup):
        """Give the wrong option."""
        return self.options[self.index(setup)]


def mistaken_expert(name, task):
    """Make the task's expert with a wrong object in the place of the right one."""
    *_, distractor = task.distractors
    if name == "sort-objects":
        (_, first_bin), *other_pairs = task.pairs
        mistake = {"pairs": [(distractor, first_bin), *other_pairs]}
    elif name == "clear-table":
        mistake = {"things": [distractor, *task.things[1:]]}
    elif name == "stack-blocks":
        mistake = {"top": distractor}
    elif isinstance(task.target, Choice):
        mistake = {"target": NextOption(task.target.name, task.target.options)}
    else:
        mistake = {"target": getattr(task, "rival", distractor)}
    mistaken_task = object.__new__(type(task))
    vars(mistaken_task).update(vars(task), **mistake)
    return mistaken_task.expert()


def wrong_object_successes(name, robot, episodes):
    """Give the share of episodes that are ever solved when the expert acts on a wrong object."""
    if name == "lift-tray":  # There is only one tray, and one support.
        return [""]
    task, _ = make(name, robot=robot, style="direct")
    return share_ever_solved(task, mistaken_expert(name, task), episodes, task.horizon // 3)


def knock_out_of_hand(world, index, arm, thing, rng):
    """Put an object just beside the fingers in one world, and send it tumbling away from them.

    It leaves on the nearer side, or on either if it is held in the middle, but never into the table.
    """
    state = world.state[index : index + 1]
    (axis,) = poses.rotate(arm.tcp_pose(state)[:, 3:], (1.0, 0.0, 0.0))
    (half_length,) = thing.half_extent(state, poses.rotate(poses.inverse(thing.orientation(state)), axis))
    (off_center,) = (thing.center(state) - arm.grasp_position(state)) @ axis
    side = np.sign(off_center + rng.uniform(-CENTERED_M, CENTERED_M))
    (room_below,) = thing.bottom(state) - arm.surroundings.table_height
    shifts = [(sign * (half_length + KNOCK_CLEARANCE_M) - off_center) * axis for sign in (side, -side)]
    shift = shifts[0] if -shifts[0][2] < room_below else max(shifts, key=lambda shift: shift[2])

    velocity = KNOCK_M_S * shift / np.linalg.norm(shift)
    thing.twist(state)[:] = np.hstack([velocity, rng.uniform(-KNOCK_RAD_S, KNOCK_RAD_S, 3)])
    thing.pose(state)[:, :3] += shift
    world.sim.physics.qpos[index] = state["qpos"][0]
    world.sim.physics.qvel[index] = state["qvel"][0]


def play_with_a_knock(task, expert, seeds):
    """Play episodes in which the first object that is raised is knocked out of the hand once.

    A tray is too large to be put beside the fingers. So the left gripper is forced wide open, and drops its handle.

    Returns:
        Two (episodes,) masks: of those in which an object was knocked, and of those that were solved after that.
    """
    rng = np.random.default_rng(0)
    world = World(task, len(seeds))
    world.reset_all(seeds)
    things = [thing for thing in task.scene.objects if thing.is_free and thing.is_graspable]
    start_heights = [thing.position(world.state)[:, 2].copy() for thing in things]
    steps_left = rng.uniform(0, MAX_KNOCK_DELAY_S * task.fps, len(seeds))
    knocked = np.zeros(len(seeds), bool)
    solved = np.zeros(len(seeds), bool)
    forced_open_until = np.zeros(len(seeds))
    left_gripper = len(task.arm.controller.action_names) - 1
    wide_open = task.arm.controller.action_bounds()[1][left_gripper]
    while not solved.all() and world.steps[0] < task.horizon:
        actions = expert.act(world.state)
        actions[world.steps < forced_open_until, left_gripper] = wide_open
        world.step(actions)
        solved |= judge(task, world.state).solved
        for arm in task.scene.arms.values():
            for thing, start_height in zip(things, start_heights, strict=True):
                is_raised = thing.position(world.state)[:, 2] > start_height + RAISED_M
                is_carried = arm.is_grasping(world.state, thing) & is_raised & ~knocked & ~solved
                steps_left -= is_carried
                for index in np.flatnonzero(is_carried & (steps_left < 0)):
                    if isinstance(thing, ServingTray):
                        forced_open_until[index] = world.steps[index] + FORCED_OPEN_S * task.fps
                    else:
                        knock_out_of_hand(world, index, arm, thing, rng)
                    knocked[index] = True
    return knocked, solved & knocked


def recoveries(name, robot, episodes):
    """Give how many of the episodes in which an object was knocked out of the hand were still solved."""
    knocked, solved = play_with_a_knock(*make(name, robot=robot), range(episodes))
    return [f"{solved.sum()} of {knocked.sum()}", " ".join(map(str, np.flatnonzero(knocked & ~solved)))]


MEASURES = {
    "expert": (demonstrations, ["Solved", "Moved a distractor", "Length", "Fastest joint, deg/s", "Saturated"]),
    "knock": (recoveries, ["Solved after a knock", "Failed seeds"]),
    "random": (random_successes, ["Solved at random"]),
    "wrong": (wrong_object_successes, ["Solved with a wrong object"]),
}


def table_row(measure, episodes, pair):
    """Measure one task on one robot."""
    return " | ".join(["", *pair, *measure(*pair, episodes), ""]).strip()


def main():
    """Print a table with a row for each task and robot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", nargs="?", default="expert", choices=MEASURES)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--robots", nargs="+")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    pairs = [pair for pair in suite_pairs() if not options.tasks or pair[0] in options.tasks]
    pairs = [pair for pair in pairs if not options.robots or pair[1] in options.robots]

    os.environ["MANIPKIT_THREADS"] = "1"
    measure, headings = MEASURES[options.measure]
    print("| Task | Robot |", " | ".join(headings), "|")
    print("|---" * (2 + len(headings)) + "|")
    with ProcessPoolExecutor(options.workers) as pool:
        for row in pool.map(partial(table_row, measure, options.episodes), pairs):
            print(row, flush=True)


if __name__ == "__main__":
    main()
