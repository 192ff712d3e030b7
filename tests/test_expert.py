import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit.pusht.planner import steering
from manipkit.tasks.catalog import make_task
from manipkit.world.rollout import rollout
from tests.helpers import outline

PUSHT = "manipkit/PushT-v0"


@pytest.fixture(scope="module")
def episodes():
    return rollout(make_task(PUSHT, {}), manipkit.PushTExpert(), range(60), 200, "horizon")


def solved_after(env, expert, info, steps):
    for _ in range(steps):
        info = env.step(expert.act(info))[-1]
    return env.unwrapped.task.evaluate(env.unwrapped.world.state).solved


@pytest.mark.parametrize("friction", [0.0, 0.5])
def test_it_solves_the_evaluation_seeds(friction):
    result = manipkit.eval("pusht", episodes=1000, settings={"contact_friction": friction})
    assert result["success_rate"] >= 0.995
    assert result["median_solved_step"] <= 80
    assert result["invalid_episodes"] == 0


@pytest.mark.parametrize("settings", [{"goal_pose": "random"}, {"success_threshold": 0.98}, {"block_cog": [0, 20]}])
def test_it_follows_the_settings(settings):
    result = manipkit.eval("pusht", episodes=60, settings=settings)
    assert result["success_rate"] >= 0.98
    assert np.median([row["final_coverage"] for row in result["per_episode"]]) > settings.get("success_threshold", 0.95)


def test_it_frees_a_block_from_the_walls_and_corners():
    rng, states = np.random.default_rng(0), []
    for angle in [*rng.uniform(0, 2 * np.pi, 60), *np.arange(40) * np.pi / 2]:
        corners = outline((0, 0, angle))
        x, y = ([7 - side.min(), 504 - side.max(), 250] for side in (corners.real, corners.imag))
        states.append([*rng.uniform(0, 512, 2), rng.choice(x[:2]), rng.choice(y), angle])
    env = gym.make_vec(PUSHT, 100, autoreset_mode="Disabled")
    _, info = env.reset(options={"reset_to_state": states})
    assert solved_after(env, manipkit.PushTExpert(), info, 200).mean() >= 0.99


@pytest.mark.parametrize("interrupted_at", [5, 25, 150])
def test_it_takes_over_again_after_someone_else_has_acted(interrupted_at):
    env = gym.make_vec(PUSHT, 40, autoreset_mode="Disabled", max_episode_steps=-1)
    expert, (_, info) = manipkit.PushTExpert(), env.reset(seed=0)
    solved_after(env, expert, info, interrupted_at)
    for target in np.random.default_rng(0).uniform(200, 310, (4, 40, 2)):
        info = env.step(target)[-1]
    assert solved_after(env, expert, info, 200).all()


def test_it_corrects_its_gain_when_its_model_is_wrong():
    task = make_task(PUSHT, {"contact_friction": 1.0})
    played = rollout(task, manipkit.PushTExpert(contact_friction=0), range(20), 200, "solved")
    gains = [float(plan["reasoning"].split("Gain ")[1][:4]) for each in played for plan in each.plans]
    assert np.abs(np.array(gains) - 1).max() > 0.15
    assert np.mean([task.evaluate(each.states[-1:]).solved for each in played]) >= 0.9


def test_it_acts_on_a_single_envs_info_as_on_a_batch(episodes):
    env, expert = gym.make(PUSHT), manipkit.PushTExpert()
    for episode in episodes[3:5]:
        _, info = env.reset(seed=episode.seed)
        expert.reset()
        for action in episode.actions:
            assert np.array_equal(expert.act(info), action)
            info = env.step(action)[-1]


def test_its_motion_is_smooth_and_inside_the_arena(episodes):
    for episode in episodes:
        assert ((episode.actions >= 0) & (episode.actions <= 512)).all()
        assert np.hypot(*(episode.actions - episode.states["pusher_pos"][:-1]).T).max() < 100
        assert np.hypot(*np.diff(episode.states["pusher_pos"], 2, axis=0).T).max() < 25


def test_it_orbits_without_touching_and_then_holds_still(episodes):
    for episode in episodes:
        phase, after = episode.notes["phase"], episode.states[1:]
        assert after["gap_px"][phase == "orbit"].min(initial=10) > 5
        held = np.flatnonzero(phase == "hold")
        assert held.tolist() == list(range(held[0], 200))
        assert len(np.unique(episode.actions[held], axis=0)) == 1
        assert (after["coverage"][held] >= 0.95).all()
        assert (after["gap_px"][held] >= 10).all()


def test_plans_tell_what_happened(episodes):
    for episode in episodes:
        for index, plan in enumerate(episode.plans):
            frames = np.flatnonzero(episode.notes["plan_index"] == index)
            assert plan["outcome.frames"] == len(frames)
            for when, state in (
                ("before", episode.states[frames[0]]),
                ("after", episode.states[frames[-1] + 1]),
            ):
                x, y, angle = state["block_pose"] - state["goal_pose"]
                assert plan[f"outcome.coverage_{when}"] == pytest.approx(state["coverage"])
                assert plan[f"outcome.position_error_{when}"] == pytest.approx(np.hypot(x, y))
                assert plan[f"outcome.angle_error_{when}"] == pytest.approx(abs(np.angle(np.exp(1j * angle))))
            if plan["outcome.touched"]:
                assert episode.states["touched"][frames + 1].any()


def test_steering_stops_exactly_on_a_waypoint_without_leaving_the_line():
    env = gym.make(PUSHT)
    _, info = env.reset(options={"reset_to_state": [50, 50, 400, 350, 0]})
    for waypoint in [*steering.waypoints_along([50 + 50j, 150 + 100j], 0, 22), 150 + 100j]:
        target = steering.target_for(waypoint, complex(*info["pos_agent"]), complex(*info["vel_agent"]))
        info = env.step([target.real, target.imag])[-1]
        assert info["pos_agent"][0] - 50 == pytest.approx(2 * (info["pos_agent"][1] - 50))
    np.testing.assert_allclose([info["pos_agent"], info["vel_agent"]], [[150, 100], [0, 0]], atol=1e-9)
