"""One declaration of a term gives its space, its value and its column, and its role says where it appears."""

import json

import numpy as np
import pytest

import manipkit
from manipkit import Frame, Observations, Role, Term
from tests.authoring.tasks import TRIAL, OneCube, make_env, register_trial
from tests.helpers import columns

NOISE_M = 0.003


class Observed(OneCube):
    """It has a term of each role."""

    def build(self, scene):
        super().build(scene)
        scene.variable("travel")

    def track(self, state):
        state["travel"] += np.linalg.norm(state["actions"][:, 0, :3], axis=1)

    def observations(self):
        return Observations(
            [
                Term("tracked", self.cube.position, noise=NOISE_M),
                Term("command", lambda state: self.bowl.position(state)[:, :2], ("x", "y"), role=Role.COMMAND),
                Term("own", lambda state: state["travel"], ("length",), "", Role.PROPRIOCEPTION, frame=None),
                Term("secret", self.cube.velocity, unit="m/s", role=Role.PRIVILEGED),
            ]
        )


@pytest.mark.parametrize(
    ("obs_mode", "expected"),
    [
        ("default", {"own", "command", "tracked"}),
        ("state_dict", {"own", "command", "tracked", "secret"}),
        ("image", {"own", "command"}),
        ("rgbd", {"own", "command"}),
        ("pointcloud", {"own", "command"}),
    ],
)
def test_roles_decide_in_which_modes_a_term_appears(obs_mode, expected):
    env = make_env(Observed, obs_mode=obs_mode, camera_cfgs={"width": 8, "height": 8})
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    assert observation.get("extra", observation).keys() & {"own", "command", "tracked", "secret"} == expected


def test_a_terms_signal_space_and_value_follow_its_declaration():
    env = make_env(Observed)
    env.reset(seed=0)
    for _ in range(2):
        observation, *_ = env.step([0.3, 0.4, 0, 0, 0, 0, 0])
    np.testing.assert_array_equal(observation["tracked"], env.data.joint("red_cube").qpos[:3])
    assert observation["own"] == pytest.approx([1.0])
    assert env.observation_space["command"].shape == (2,)
    signal = env.observation_signals["command"]
    assert (signal.names, signal.unit, signal.role, signal.frame) == (("x", "y"), "m", Role.COMMAND, Frame.WORLD)

    observation, _ = env.reset(seed=0)
    assert observation["own"] == [0]


def test_the_state_vector_holds_each_term_under_its_names_and_is_privileged():
    env = make_env(Observed, obs_mode="state")
    vector, _ = env.reset(seed=0)
    values = dict(zip(env.observation_signals.names, vector, strict=True))
    assert values["extra/tracked.y"] == pytest.approx(env.data.body("red_cube").xpos[1])
    assert values["extra/command.x"] == pytest.approx(env.data.body("white_bowl").xpos[0])
    assert "extra/secret.z" in values
    assert env.observation_signals.role is Role.PRIVILEGED


def test_noise_fills_its_bound_and_touches_only_its_own_term():
    env = make_env(Observed, observation_noise=2)
    env.reset(seed=0)
    errors = []
    for _ in range(20):
        observation, *_ = env.step(np.zeros(7))
        errors.append(observation["tracked"] - env.data.joint("red_cube").qpos[:3])
        np.testing.assert_array_equal(observation["command"], env.data.joint("white_bowl").qpos[:2])
    assert 1.5 * NOISE_M < np.abs(errors).max() <= 2 * NOISE_M


def test_an_observation_is_a_copy_though_the_term_gives_a_view():
    env = make_env(Observed)
    env.reset(seed=0)
    first, *_ = env.step([1, 0, 0, 0, 0, 0, 0])
    second, *_ = env.step([1, 0, 0, 0, 0, 0, 0])
    assert (first["own"], second["own"]) == (1, 2)


def test_the_columns_hold_what_the_env_observed_and_nothing_privileged(tmp_path):
    register_trial(Observed, seconds=0.25)
    manipkit.collect(TRIAL, tmp_path, episodes=1, size=16, settings={"observation_noise": 1}, workers=1)
    features = json.loads((tmp_path / "meta/info.json").read_text())["features"]
    rows = columns(tmp_path / "data/chunk-000/file-000.parquet")
    (seed,) = columns(tmp_path / "meta/episodes/chunk-000/file-000.parquet", ["seed"])["seed"].tolist()

    env = make_env(Observed, observation_noise=1)
    observation, _ = env.reset(seed=seed)
    for frame, action in enumerate(rows["action"]):
        stored = {}
        for column in ("observation.state", "observation.environment_state"):
            stored |= dict(zip(features[column]["names"], rows[column][frame], strict=True))
        observed = {}
        for term, signal in env.observation_signals.items():
            names = [f"{term}.{component}" for component in signal.names]
            observed |= dict(zip(names, observation[term].astype(np.float32), strict=True))
        assert stored == observed
        observation, *_ = env.step(action)
    assert len(rows["action"]) == 5
    assert not any(name.startswith("secret") for name in stored)
