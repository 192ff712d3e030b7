"""How closely the engine and the renderer agree with gym-pusht."""

from dataclasses import dataclass

import numpy as np

from benchmarks.peers import make_pair, reset_peer

STEPS = 200


@dataclass
class Run:
    errors_px: np.ndarray
    """After each step, the largest distance between a corner of our T and of theirs."""
    wall_step: int | None
    """When the T first came to a wall."""
    travel_px: float


def start_error(seeds):
    ours, theirs = make_pair()
    return max(np.abs(ours.reset(seed=seed)[0] - theirs.reset(seed=seed)[0]).max() for seed in seeds)


def shove(rng, corners, pusher, step, herd):
    """Targets that ram the T from changing sides, or that `herd` it gently about the middle."""
    centre = corners.mean(axis=0)
    outward = centre - 256
    if herd and np.hypot(*outward) > 70:
        outward /= np.hypot(*outward)
        offset = pusher - centre
        sideways = np.array([-offset[1], offset[0]])
        behind = offset @ outward > 0.7 * np.hypot(*offset)
        circling = centre + 130 * (offset + 0.5 * sideways * np.sign(sideways @ outward)) / np.hypot(*offset)
        aim = centre if behind else circling
    else:
        aim = centre + rng.normal(0, 60, 2)
    reach = 40 if herd else 40 + 30 * np.sin(step / 10)
    return np.clip(pusher + np.clip(aim - pusher, -reach, reach), 0, 512).astype(np.float32)


def compare_runs(seeds, friction, herd, **settings):
    """Both get the same actions, chosen from gym-pusht's state, so errors are never corrected."""
    ours, theirs = make_pair(friction, obs_type="environment_state_agent_pos", **settings)
    runs = []
    for seed in seeds:
        ours.reset(seed=seed)
        seen, rng, errors, wall_step = (
            reset_peer(theirs, seed, friction)[0],
            np.random.default_rng(seed),
            [],
            None,
        )
        corners, travel = seen["environment_state"].reshape(8, 2), 0.0
        for step in range(STEPS):
            action = shove(rng, corners, seen["agent_pos"], step, herd)
            seen = theirs.step(action)[0]
            before, corners = corners, seen["environment_state"].reshape(8, 2)
            travel += np.hypot(*(corners - before).mean(axis=0))
            errors.append(np.hypot(*(ours.step(action)[0]["environment_state"].reshape(8, 2) - corners).T).max())
            if wall_step is None and (corners.min() < 7.5 or corners.max() > 503.5):
                wall_step = step
        runs.append(Run(np.array(errors), wall_step, travel))
    return runs


def open_errors(runs):
    return np.array([run.errors_px.max() for run in runs if run.wall_step is None and run.travel_px > 200])


def wall_errors(runs):
    hit = [run for run in runs if run.wall_step is not None and run.wall_step + 10 < STEPS]
    return np.array([run.errors_px[run.wall_step + 10] for run in hit])


def pixel_agreement(seeds, width, height):
    """For each picture along some shoving, the share of pixels that are exactly equal."""
    ours, theirs = make_pair(obs_type="pixels", observation_width=width, observation_height=height)
    shares = []
    for seed in seeds:
        (peers, info), rng = theirs.reset(seed=seed), np.random.default_rng(seed)
        for step in range(20):
            mine, _ = ours.reset(options={"reset_to_state": [*info["pos_agent"], *info["block_pose"]]})
            shares.append((mine == peers).all(axis=2).mean())
            action = shove(rng, info["block_pose"][None, :2], info["pos_agent"], step, herd=False)
            peers, *_, info = theirs.step(action)
    return np.array(shares)


def main():
    print(f"Start states of 1,000 seeds: largest difference {start_error(range(1000)):.1e}")
    for friction in (0.0, 0.5):
        free = open_errors(compare_runs(range(300), friction, herd=True))
        print(
            f"Friction {friction}, {len(free)} runs of {STEPS} steps that move the T over 200 px and meet no wall: "
            f"median error {np.median(free):.1e} px, largest {free.max():.1e} px"
        )
        walled = wall_errors(compare_runs(range(300), friction, herd=False))
        print(
            f"Friction {friction}, {len(walled)} runs, ten steps after the first wall: "
            f"{(walled < 1).mean():.1%} within 1 px, {(walled < 1e-6).mean():.1%} within 1e-6 px"
        )
    for size in (512, 96):
        shares = pixel_agreement(range(50), size, size)
        print(f"{len(shares)} pictures at {size} px: mean {shares.mean():.3%} equal, worst {shares.min():.3%}")


if __name__ == "__main__":
    main()
