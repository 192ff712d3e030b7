"""Measures the share of solved episodes that stay solved when `export` converts them to another action mode or rate.

The episodes are converted as `export` converts them, but no image is rendered and no file is written.
"""

import argparse
import itertools
from functools import partial

import numpy as np

from manipkit.recording.conversion.follower import Follower
from manipkit.runtime.workers import run_jobs, worker_count
from manipkit.storage.summary import is_solved
from manipkit.tasks.catalog import find, make_expert, make_task
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout

ABSOLUTE_MODES = ("joint_position", "ee_pose")
DELTA_MODES = ("joint_target", "ee_delta")
POSITION_MODES = ABSOLUTE_MODES + DELTA_MODES
EPISODES = 20  # These are recorded in each source mode.
# Each run is a task and its robot.
RUNS = [
    ("pick-place", "so101"),
    ("push-puck", "ur5e"),
    ("open-cabinet", "ur5e"),
    ("lift-bottle", "ur5e"),
]
HASTE = 4
NOISE = 0.005  # In metres and in radians.


class HastyExpert(Policy):
    """The expert of a task at a quarter of the rate, whose absolute actions therefore move four times as far."""

    def __init__(self, name, task, repeats=1):
        """With `repeats` of 4, the policy has the expert's own speed, in jumps."""
        slow_task = make_task(find(name).env_id, {**dict(task.settings), "fps": task.fps // HASTE, "frame_skip": None})
        self._expert = make_expert(find(name), slow_task, "")
        self._repeats = repeats
        self._actions = None

    def see(self, observer, state):
        """Take the state itself."""
        return state

    def act(self, observation):
        """Give the expert's actions, or repeat the last ones."""
        if observation["step"][0] % self._repeats == 0:
            self._actions = self._expert.act(observation)
        return self._actions


class NoisyExpert(Policy):
    """The expert, with Gaussian noise on every value of its `ee_pose` actions."""

    def __init__(self, name, task):
        self._expert = make_expert(find(name), task, "")
        self._rng = np.random.default_rng(0)

    def see(self, observer, state):
        """Take the state itself."""
        return state

    def act(self, observation):
        """Give the expert's actions, with noise."""
        actions = self._expert.act(observation)
        return actions + self._rng.normal(0, NOISE, actions.shape)


POLICIES = {
    "expert": lambda name, task: make_expert(find(name), task, ""),
    "fast": HastyExpert,
    "jerky": partial(HastyExpert, repeats=HASTE),
    "noisy": NoisyExpert,
}


def mode_changes(modes):
    """List the changes of settings that lead to these action modes."""
    return [{"action_mode": mode} for mode in modes]


# Each column lists its sources, as a policy, an action mode (None for the robot's), and the changes to convert with.
COLUMNS = {
    "12 pairs": [("expert", mode, mode_changes(set(POSITION_MODES) - {mode})) for mode in POSITION_MODES],
    "Fast": [("fast", mode, mode_changes(DELTA_MODES)) for mode in ABSOLUTE_MODES],
    "Jerky": [("jerky", mode, mode_changes(DELTA_MODES)) for mode in ABSOLUTE_MODES],
    "Noisy": [("noisy", "ee_pose", mode_changes(DELTA_MODES))],
    "From torque": [("expert", "torque", mode_changes(["joint_position", "ee_delta"]))],
    "To 5, 15 and 100 fps": [("expert", None, [{"fps": fps} for fps in (5, 15, 100)])],
}


def measure(name, robot, policy, mode, changes):
    """Record one source and convert it. Give the episodes kept and the episodes that were solved, for each change."""
    env_id = find(name).env_id
    settings = {"robot": robot, "action_mode": mode}
    if policy != "expert":
        settings["style"] = "direct"  # A person's pace would be no strain.
    original = make_task(env_id, settings)
    recorded = rollout(original, POLICIES[policy](name, original), range(EPISODES), original.horizon, "solved")
    solved = [episode for episode in recorded if is_solved(original, episode)]

    counts = []
    for change in changes:
        converted = make_task(env_id, settings | change)
        follower = Follower(original, converted, original.horizon, converted.horizon, "solved", keep_lost=False)
        if solved:
            counts.append((len(follower.convert(solved)), len(solved)))
    return counts


def cell(counts):
    """Give the episodes kept out of those that were solved, and the worst single conversion if any was lost."""
    if not counts:
        return "none was solved"
    kept, solved = np.sum(counts, axis=0)
    if kept == solved:
        return f"all {solved}"
    worst_kept, worst_solved = min(counts, key=lambda count: count[0] / count[1])
    return f"{kept} of {solved} (worst {worst_kept} of {worst_solved})"


def main():
    """Print a Markdown table with a row for each run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    workers = worker_count(parser.parse_args().workers)

    print("| Task | Robot |", " | ".join(COLUMNS), "|")
    print("|---" * (2 + len(COLUMNS)) + "|")
    for name, robot in RUNS:
        cells = []
        for sources in COLUMNS.values():
            jobs = [partial(measure, name, robot, *source) for source in sources]
            cells.append(cell(list(itertools.chain.from_iterable(run_jobs(jobs, workers, warm_up=False)))))
        print(f"| `{name}` | `{robot}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
