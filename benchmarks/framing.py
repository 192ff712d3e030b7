"""Measures how much of the fixed camera's image each task's objects cover at the start of an episode."""

import argparse

import numpy as np

import manipkit
from manipkit.scene.shapes import Marker
from manipkit.storage.tasks import setup_of_seed
from manipkit.tasks import catalog
from manipkit.world.world import World

LEAST_SHARE = 0.0015
BATCH = 50


def covered_shares(task, seeds):
    """Give the (seeds,) share of the first fixed camera's image that each object covers, by the object's name."""
    camera_rig = task.dynamics.workcell.camera_rig
    name = camera_rig.fixed_cameras[0]
    # A floating marker is only for people, and no camera sees it.
    things = [thing for thing in task.scene.objects if not (isinstance(thing, Marker) and thing.is_floating)]
    shares = {thing.name: [] for thing in things}
    for start in range(0, len(seeds), BATCH):
        world = World(task, len(seeds[start : start + BATCH]))
        world.reset_all(seeds[start : start + BATCH])
        scene = task.observer.visual_state(world.state)
        shot = camera_rig.vision.aim(scene, name, camera_rig.cameras[name])
        for ids in camera_rig.vision.capture(scene, shot, color=False, depth=False, ids=True).ids:
            by_geom = np.bincount(ids.ravel(), minlength=camera_rig.scene_model.model.ngeom + 1)[1:] / ids.size
            for thing in things:
                shares[thing.name].append(by_geom[thing.geom_ids].sum())
    return {name: np.array(values) for name, values in shares.items()}


def named_shares(task, seeds):
    """Give the (seeds,) least share of any object that the task is about, or that the instruction names."""
    shares = covered_shares(task, seeds)
    bystanders = [*(task.scene.distractors or ()), *getattr(task, "load", ())]
    for index, seed in enumerate(seeds):
        setup = setup_of_seed(task, seed)
        for thing in bystanders:
            if thing.description(setup) not in task.instruction(setup):
                shares[thing.name][index] = 1
    return np.min(list(shares.values()), axis=0)


def main():
    """Print a row for each arm task and robot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--robots", nargs="+")
    options = parser.parse_args()
    print(f"| Task | Robot | Seeds in which each covers {LEAST_SHARE:.2%} | 1st percentile | Median |")
    print("|---" * 5 + "|")
    for entry in manipkit.list():
        for robot in entry.robots if entry.name in (options.tasks or [entry.name]) else ():
            if robot in (options.robots or [robot]):
                shares = named_shares(catalog.make_task(entry.env_id, {"robot": robot}), range(options.episodes))
                figures = (
                    f"{np.mean(shares >= LEAST_SHARE):.1%} | {np.quantile(shares, 0.01):.2%} | {np.median(shares):.2%}"
                )
                print(f"| {entry.name} | {robot} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
