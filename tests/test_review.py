import json
import re

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.vector import AutoresetMode

import manipkit
from manipkit.envs.tabletop import TabletopEnv
from manipkit.envs.vector import TaskVectorEnv
from manipkit.tasks.push_puck import PushPuck
from tests.helpers import cli, slow_if_of_the_suite

PUCK = "manipkit/PushPuck-v0"
OURS = [env_id for env_id in gym.registry if env_id.startswith("manipkit/")]


def failed(result):
    return {check for check, status in result["checks"].items() if status == "failed"}


class Short(TabletopEnv):
    """Our env with a short limit, and one more observation if a mutant wants it."""

    source = None

    def __init__(self, **settings):
        super().__init__(PUCK, max_episode_steps=40, **settings)
        if self.source is not None:
            self.observation_space["extra"] = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
            self.observation_sources |= {"extra": self.source} if self.source else {}

    def _get_obs(self):
        return super()._get_obs() | ({} if self.source is None else {"extra": np.array(self.extra(), float)})


def showing(source, extra):
    return type("Showing", (Short,), {"source": source, "extra": extra})


class WithSite(Short):
    source = "forward kinematics"

    def extra(self):
        return self.data.site("tool/tip").xpos


class StaleAfterReset(WithSite):
    def reset(self, **options):
        _, info = super().reset(**options)
        self.data.qpos[0] += 0.02
        return self._get_obs(), info


class StaleAfterStep(WithSite):
    def step(self, action):
        _, *rest = super().step(action)
        mujoco.mj_step(self.model, self.data)
        return self._get_obs(), *rest


class LimitAsTermination(Short):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info


class NoLimit(Short):
    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, False, info


class ReusedBuffer(Short):
    buffer = None

    def _get_obs(self):
        observation = super()._get_obs()
        self.buffer = np.empty(6) if self.buffer is None else self.buffer
        self.buffer[:] = observation["joint_pos"]
        return observation | {"joint_pos": self.buffer[:]}


class InfoIsAView(Short):
    def step(self, action):
        *results, info = super().step(action)
        return *results, info | {"qpos": self.data.qpos[:6]}


class GlobalRandomness(Short):
    draw = staticmethod(lambda: np.random.uniform(-0.01, 0.01))  # noqa: NPY002

    def reset(self, **options):
        _, info = super().reset(**options)
        self.data.joint("puck").qpos[0] += self.draw()
        mujoco.mj_forward(self.model, self.data)
        return self._get_obs(), info


class Entropy(GlobalRandomness):
    draw = staticmethod(lambda: np.random.default_rng().uniform(-0.01, 0.01))


class UnplacedPuck(PushPuck):
    def reset(self, setup, rng):
        """Leave the puck and its goal where the model has them."""


class FixedLayout(Short):
    def _make_world(self, task):
        return super()._make_world(UnplacedPuck(task.settings))


class OwnGenerator(Short):
    own = None

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.own = np.random.default_rng(seed or 0) if seed is not None or not self.own else self.own
        self.world.reset([0], [self.own])
        return self._get_obs(), {}


class Survivor(Short):
    def __init__(self, field, **settings):
        super().__init__(**settings)
        self.field = field

    def reset(self, **options):
        before = getattr(self.data, self.field).copy()
        results = super().reset(**options)
        getattr(self.data, self.field)[:] = before
        return results

    def step(self, action):
        self.data.qfrc_applied[0] = (
            action[0] if self.field == "qfrc_applied" and self.world.steps[0] else self.data.qfrc_applied[0]
        )
        return super().step(action)


class RngNoise(WithSite):
    def extra(self):
        return super().extra() + self.np_random.normal(0, 0.01, 3)


class NoiseInAHelper(Short):
    source = "a tracker"

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.helpers = {"noise": np.random.RandomState(self.np_random.integers(2**31))}
        return super().reset()

    def extra(self):
        return self.data.qvel[6:9] + self.helpers["noise"].normal(0, 0.01, 3)


class NeverSeeded(GlobalRandomness):
    def __init__(self):
        super().__init__()
        self.own = np.random.default_rng(0)

    def draw(self):
        return self.own.uniform(-0.01, 0.01)


class NoisyFixedLayout(FixedLayout, RngNoise):
    pass


class RefreshedTooLate(StaleAfterStep):
    def step(self, action):
        results = super().step(action)
        mujoco.mj_forward(self.model, self.data)
        return results


class ObservedBeforeTheStep(Short):
    def step(self, action):
        observation = self._get_obs()
        return observation, *super().step(action)[1:]


class NotedSpeed(Short):
    source, speed = "a tracker", (0, 0, 0)

    def reset(self, **options):
        self.speed = (0, 0, 0)
        return super().reset(**options)

    def step(self, action):
        _, *rest = super().step(action)
        self.speed = self.data.qvel[6:9].copy()
        return self._get_obs(), *rest

    def extra(self):
        return self.speed


def contact_force(env):
    return env.data.qfrc_constraint[6:9]


MUTANTS = {
    "stale after reset": (StaleAfterReset, "freshness-reset", ()),
    "observed before the step": (ObservedBeforeTheStep, "freshness-step", ()),
    "speed noted in the step": (NotedSpeed, "leaks", ()),
    "leak under a helper's noise": (NoiseInAHelper, "leaks", ()),
    "generator never seeded": (NeverSeeded, "replay-outside-randomness", ("api",)),
    "noisy fixed layout": (NoisyFixedLayout, "replay-same-layout", ()),
    "limit as termination": (LimitAsTermination, "time-limit-terminates", ()),
    "no limit": (NoLimit, "time-limit-never", ()),
    "reused buffer": (ReusedBuffer, "copies-reused", ("api",)),
    "info is a view": (InfoIsAView, "copies-reused", ("api",)),
    "global randomness": (GlobalRandomness, "replay-outside-randomness", ("api",)),
    "entropy": (Entropy, "replay-differs", ("api",)),
    "fixed layout": (FixedLayout, "replay-same-layout", ()),
    "own generator": (OwnGenerator, "replay-outside-randomness", ()),
    "warm start survives": (lambda: Survivor("qacc_warmstart"), "clean-reset", ("api",)),
    "force survives": (lambda: Survivor("qfrc_applied"), "clean-reset", ("api",)),
    "not finite": (showing("a clock", lambda env: [np.nan if env.data.time > 1 else 0] * 3), "api-not-finite", ()),
    "no source": (showing("", lambda env: [0] * 3), "sources-missing", ()),
    "unreal source": (showing("simulator state", lambda env: env.data.qpos[6:9]), "sources-unreal", ()),
    "honest leak": (showing("simulator state", lambda env: env.data.qvel[6:9]), "leaks", ("sources",)),
    "mislabelled speed": (showing("a camera tracker", lambda env: env.data.body("puck").cvel[3:]), "leaks", ()),
    "mislabelled mass": (showing("encoders", lambda env: env.model.body("puck").mass.repeat(3)), "leaks", ()),
    "mislabelled friction": (showing("encoders", lambda env: env.model.geom("puck").friction), "leaks", ()),
    "mislabelled softness": (showing("encoders", lambda env: env.model.geom("puck").solimp[:3]), "leaks", ()),
    "force from a tracker": (showing("a tracker", contact_force), "leaks", ()),
    "speed from a force sensor": (showing("a force sensor", lambda env: env.data.qvel[6:9]), "leaks", ()),
}


@pytest.mark.parametrize("make", [StaleAfterStep, RefreshedTooLate])
def test_a_lag_of_one_substep_is_a_warning_that_quotes_the_largest_error(make):
    result = manipkit.review(make)
    (finding,) = result["findings"]
    error, change = map(float, re.findall(r"up to ([\d.e-]+)", finding["found"]))
    assert (finding["code"], finding["severity"], result["ok"]) == ("freshness-step", "warning", True)
    assert change / 30 < error < change / 3


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_is_caught_by_the_check_that_names_it(name):
    make, code, also_true = MUTANTS[name]
    result = manipkit.review(make)
    (check,) = {finding["check"] for finding in result["findings"] if finding["code"] == code}
    assert failed(result) - set(also_true) == {check}, result["findings"]
    assert not result["ok"]


@pytest.mark.parametrize(
    ("make", "codes"),
    [
        (WithSite, []),
        (RngNoise, []),
        (showing("a force-torque sensor under the table", contact_force), []),
        (showing("privileged: the puck's velocity", lambda env: env.data.qvel[6:9]), ["sources-privileged"]),
        (showing("the simulator (a mocap body)", lambda env: [0] * 3), ["sources-unfamiliar"]),
        (showing("a simulated camera", lambda env: [0] * 3), []),
        (lambda: gym.wrappers.FlattenObservation(Short()), []),
        (lambda: gym.wrappers.FilterObservation(MUTANTS["honest leak"][0](), ["joint_pos"]), []),
        (showing("a dowsing rod", lambda env: [0] * 3), ["sources-unfamiliar"]),
    ],
)
def test_what_is_allowed_passes(make, codes):
    result = manipkit.review(make)
    assert (result["ok"], [finding["code"] for finding in result["findings"]]) == (True, codes)
    assert [check for check, status in result["checks"].items() if status != "passed"] == ["vector"]


class Theirs(gym.Env):
    """Not built on manipkit: a hand welded to a mocap body pushes a block on planar slides."""

    max_episode_steps = 30
    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def __init__(self, shows, source="encoders and a camera, not ground truth"):
        self.model = mujoco.MjModel.from_xml_string("""<mujoco><option gravity="0 0 0"/><worldbody>
        <body name="lead" mocap="true"/><body name="hand"><freejoint/><geom size=".02"/></body>
        <body pos=".2 0 0"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><geom size=".02"/></body>
        </worldbody><equality><weld body1="lead" body2="hand"/></equality></mujoco>""")
        self.data, self.shows = mujoco.MjData(self.model), shows
        self.observation_sources = {"observation": source}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[7:], self.steps = self.np_random.uniform(-0.1, 0.1, 2), 0
        return self._get_obs(), {}

    def step(self, action):
        self.data.mocap_pos[0, :2] += 0.01 * action
        mujoco.mj_step(self.model, self.data, 5)
        self.steps += 1
        return self._get_obs(), 0.0, False, self.steps >= self.max_episode_steps, {}

    def _get_obs(self):
        return np.r_[self.data.qvel[:2], getattr(self.data, self.shows)[-2:]]


@pytest.mark.parametrize(("shows", "codes"), [("qpos", []), ("qvel", ["leaks"])])
def test_another_persons_mujoco_env(shows, codes):
    result = manipkit.review(Theirs, settings={"shows": shows})
    assert ([finding["code"] for finding in result["findings"]], len(result["checked"])) == (codes, 8)


def test_a_false_label_is_no_excuse_on_slides():
    result = manipkit.review(Theirs, settings={"shows": "qvel", "source": "a force sensor"})
    assert [finding["code"] for finding in result["findings"]] == ["leaks"]


def test_a_clock_that_survives_only_shows_after_a_long_episode():
    class Clocked(Theirs):
        max_episode_steps, steps = 500, 0

        def reset(self, **options):
            steps, results = self.steps, super().reset(**options)
            self.steps = steps
            return results

    assert "clean-reset" in failed(manipkit.review(Clocked, settings={"shows": "qpos"}))


def test_a_body_that_tendons_drive_is_a_robot():
    def make():
        env = Theirs("qvel")
        env.model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body mocap="true"/>
        <body pos="0 0 1"><freejoint/><geom size=".02"/></body>
        <body><joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><geom size=".02"/></body>
        </worldbody><tendon><fixed name="belt"><joint joint="x" coef="1"/></fixed></tendon>
        <actuator><motor tendon="belt"/></actuator></mujoco>""")
        env.data = mujoco.MjData(env.model)
        env._get_obs = lambda: np.r_[env.data.qpos[-2:], env.data.qvel[-2:]]
        return env

    assert manipkit.review(make)["checks"]["leaks"] == "passed"


class Crosstalk(TaskVectorEnv):
    def step(self, actions):
        return super().step(actions + 1e-3 * np.roll(actions, 1, axis=0) * (self.num_envs > 1))


class SlotMatters(TaskVectorEnv):
    def step(self, actions):
        return super().step(actions * (1 - 1e-3 * np.arange(self.num_envs))[:, None])


class OneStream(TaskVectorEnv):
    def _restart(self, mask):
        self._generators = dict.fromkeys(self._generators, self._generators[0])
        super()._restart(mask)


class WrongDeclaration(TaskVectorEnv):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.autoreset_mode = AutoresetMode.SAME_STEP


class OnlyTheClockResets(TaskVectorEnv):
    def _restart(self, mask):
        self.world.steps[mask] = 0


@pytest.mark.parametrize(
    ("mutant", "code"),
    [
        (Crosstalk, "vector-neighbours"),
        (OneStream, "vector-neighbours"),
        (SlotMatters, "vector-slot"),
        (WrongDeclaration, "vector-autoreset"),
        (OnlyTheClockResets, "vector-autoreset"),
    ],
)
def test_a_vector_mutant_is_caught(mutant, code, monkeypatch):
    spec = gym.envs.registration.EnvSpec(
        "Mutant-v0", TabletopEnv, max_episode_steps=20, vector_entry_point=mutant, kwargs={"env_id": PUCK}
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert [finding["code"] for finding in manipkit.review(spec.id)["findings"]] == [code]


@pytest.mark.parametrize("env_id", [slow_if_of_the_suite(env_id) for env_id in OURS])
def test_every_env_of_ours_passes(env_id):
    result = manipkit.review(env_id)
    assert result["ok"], result["findings"]
    assert {check for check, status in result["checks"].items() if status == "skipped"} <= (
        {"freshness", "leaks"} if "PushT" in env_id else {"leaks"} if "Cabinet" in env_id else set()
    )


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["torque", "joint_target", "ee_delta"])
def test_the_puck_task_passes_with_delay_and_noise(mode):
    result = manipkit.review(PUCK, settings={"action_mode": mode, "action_delay": [1, 3], "observation_noise": 1})
    assert (result["findings"], result["skipped"]) == ([], [])


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
)
def test_classic_control_raises_no_alarm_and_is_not_passed_unseen(env_id):
    result = manipkit.review(env_id)
    # These two really are drawn at another rate than they are stepped.
    expected = ["api-frame-rate"] if env_id in ("Acrobot-v1", "Pendulum-v1") else []
    assert [finding["code"] for finding in result["findings"]] == expected
    assert [result["checks"][check] for check in ("replay", "freshness", "sources", "leaks")] == [
        "passed",
        *["skipped"] * 3,
    ]


@pytest.mark.parametrize(
    ("timing", "render_fps", "warns"),
    [
        ({"dt": 0.01}, 50, True),
        ({"dt": 0.01}, None, True),
        ({"dt": 0.01}, 100, False),
        ({"dt": 0.015}, 67, False),
        ({"dt": 0.01, "control_hz": 10}, 10, False),
        ({"dt": 0.01, "n_substeps": 4}, 25, False),
    ],
)
def test_a_frame_rate_that_is_not_the_rate_of_the_steps_is_a_warning(timing, render_fps, warns):
    timed = type("Timed", (CartPoleEnv,), {**timing, "metadata": {"render_modes": [], "render_fps": render_fps}})
    result = manipkit.review(lambda: gym.wrappers.TimeLimit(timed(), 20))
    assert result["ok"]
    assert [finding["code"] for finding in result["findings"]] == (["api-frame-rate"] if warns else [])


def test_the_command_and_envs_that_raise(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium as gym\n"
        "def make(at):\n"
        "    return gym.wrappers.TransformReward(gym.make('Pendulum-v1'), lambda reward: reward / at)\n"
    )
    assert cli("review", "mine:make", "--set", "at=2", cwd=tmp_path).returncode == 0
    result = cli("review", "mine:make", "--set", "at=two", "--report", "report.json", cwd=tmp_path)
    finding = json.loads((tmp_path / "report.json").read_text())["findings"][0]
    assert (result.returncode, finding["code"], "mine.py, line 3" in result.stdout) == (1, "raised", True)
    for arguments, message in (["mine:make"], "missing 1 required"), (["Pendulm-v1"], "Pendulum"):
        result = cli("review", *arguments, cwd=tmp_path)
        assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_an_exception_fails_the_check_that_met_it():
    class Broken(CartPoleEnv):
        observation_sources = property(lambda self: 1 / 0)

    checks = manipkit.review(lambda: gym.wrappers.TimeLimit(Broken(), 20))["checks"]
    assert [check for check, status in checks.items() if status == "failed"] == ["sources"]
