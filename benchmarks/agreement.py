"""Measures how closely Push-T's engine and renderer agree with gym-pusht."""

from dataclasses import dataclass

import numpy as np

from benchmarks.peers import make_pair, reset_peer

STEPS = 200
STEPS_AFTER_WALL = 10
IMAGES_PER_SEED = 20

ARENA_SIZE_PX = 512
# The T is at a wall once one of its corners lies outside this range.
CLEAR_OF_WALLS_PX = (7.5, 503.5)
MIN_TRAVEL_PX = 200
HERDING_RADIUS_PX = 70
CIRCLING_RADIUS_PX = 130


@dataclass
class Run:
    """One episode that both engines played with the same actions."""

    errors_px: np.ndarray
    """(steps,) the largest distance between a corner of our T and the same corner of theirs, after each step."""
    wall_step: int | None
    """The step at which the T first came to a wall, if it did."""
    travel_px: float
    """The length of the T's path."""


def start_error(seeds):
    """Give the largest difference between our first observation and gym-pusht's, over these seeds."""
    ours, theirs = make_pair()
    errors = []
    for seed in seeds:
        our_start, _ = ours.reset(seed=seed)
        their_start, _ = theirs.reset(seed=seed)
        errors.append(np.abs(our_start - their_start).max())
    return max(errors)


def shove(rng, corners, pusher, step, herd):
    """Choose an action that rams the T from a changing side.

    Args:
        rng: The episode's random generator.
        corners: (points, 2) points of the T, whose mean is taken as its centre.
        pusher: (2,) the pusher's position.
        step: The number of the step, on which the strength of the push depends.
        herd: Whether to push gently, and to bring the T back whenever it strays from the middle.
    """
    center = corners.mean(axis=0)
    has_strayed = np.hypot(*(center - ARENA_SIZE_PX / 2)) > HERDING_RADIUS_PX
    aim = _herding_aim(center, pusher) if herd and has_strayed else center + rng.normal(0, 60, 2)
    max_move = 40 if herd else 40 + 30 * np.sin(step / 10)
    target = pusher + np.clip(aim - pusher, -max_move, max_move)
    return np.clip(target, 0, ARENA_SIZE_PX).astype(np.float32)


def _herding_aim(center, pusher):
    """Aim at the T if the pusher is on its outer side. Otherwise circle round to that side."""
    outward = center - ARENA_SIZE_PX / 2
    outward /= np.hypot(*outward)
    offset = pusher - center
    distance = np.hypot(*offset)
    if offset @ outward > 0.7 * distance:
        return center
    tangent = np.array([-offset[1], offset[0]])
    return center + CIRCLING_RADIUS_PX * (offset + 0.5 * tangent * np.sign(tangent @ outward)) / distance


def compare_runs(seeds, friction, herd, **settings):
    """Play each seed in both engines. Actions are chosen from gym-pusht's state, so errors are never corrected."""
    ours, theirs = make_pair(friction, obs_type="environment_state_agent_pos", **settings)
    return [_compare_run(ours, theirs, seed, friction, herd) for seed in seeds]


def _compare_run(ours, theirs, seed, friction, herd):
    ours.reset(seed=seed)
    observation, _ = reset_peer(theirs, seed, friction)
    corners = _corners(observation)
    rng = np.random.default_rng(seed)
    low, high = CLEAR_OF_WALLS_PX

    errors = []
    wall_step = None
    travel = 0.0
    for step in range(STEPS):
        action = shove(rng, corners, observation["agent_pos"], step, herd)
        observation, *_ = theirs.step(action)
        our_observation, *_ = ours.step(action)

        previous_corners = corners
        corners = _corners(observation)
        travel += np.hypot(*(corners - previous_corners).mean(axis=0))
        errors.append(np.hypot(*(_corners(our_observation) - corners).T).max())
        if wall_step is None and (corners.min() < low or corners.max() > high):
            wall_step = step
    return Run(np.array(errors), wall_step, travel)


def _corners(observation):
    return observation["environment_state"].reshape(8, 2)


def open_errors(runs):
    """Give the largest error of each run in which the T travelled far and met no wall."""
    open_runs = [run for run in runs if run.wall_step is None and run.travel_px > MIN_TRAVEL_PX]
    return np.array([run.errors_px.max() for run in open_runs])


def wall_errors(runs):
    """Give the error ten steps after the T first came to a wall, for each run that has such a step."""
    wall_runs = [run for run in runs if run.wall_step is not None and run.wall_step + STEPS_AFTER_WALL < STEPS]
    return np.array([run.errors_px[run.wall_step + STEPS_AFTER_WALL] for run in wall_runs])


def pixel_agreement(seeds, width, height):
    """Draw the same states with both renderers, and give each image's share of pixels that are exactly equal."""
    ours, theirs = make_pair(obs_type="pixels", observation_width=width, observation_height=height)
    shares = []
    for seed in seeds:
        their_image, info = theirs.reset(seed=seed)
        rng = np.random.default_rng(seed)
        for step in range(IMAGES_PER_SEED):
            our_image, _ = ours.reset(options={"reset_to_state": [*info["pos_agent"], *info["block_pose"]]})
            shares.append((our_image == their_image).all(axis=2).mean())
            action = shove(rng, info["block_pose"][None, :2], info["pos_agent"], step, herd=False)
            their_image, *_, info = theirs.step(action)
    return np.array(shares)


def main():
    """Print the agreement of start states, of motion with and without walls, and of images."""
    print(f"Start states of 1,000 seeds: largest difference {start_error(range(1000)):.1e}")
    for friction in (0.0, 0.5):
        errors = open_errors(compare_runs(range(300), friction, herd=True))
        print(
            f"Friction {friction}, {len(errors)} runs of {STEPS} steps that move the T over 200 px and meet no wall: "
            f"median error {np.median(errors):.1e} px, largest {errors.max():.1e} px"
        )
        errors = wall_errors(compare_runs(range(300), friction, herd=False))
        print(
            f"Friction {friction}, {len(errors)} runs, ten steps after the first wall: "
            f"{(errors < 1).mean():.1%} within 1 px, {(errors < 1e-6).mean():.1%} within 1e-6 px"
        )
    for size in (512, 96):
        shares = pixel_agreement(range(50), size, size)
        print(f"{len(shares)} pictures at {size} px: mean {shares.mean():.3%} equal, worst {shares.min():.3%}")


if __name__ == "__main__":
    main()
