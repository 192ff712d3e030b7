"""Users' functions and objects as policies, and telling one from another by what it does."""

from functools import partial

import numpy as np
import pytest

import manipkit
from manipkit.tasks.push_puck import PuckExpert
from tests.helpers import columns, snapshot

BRIEF = {"size": 16, "settings": {"max_episode_steps": 30}, "workers": 1}


def collect(root, episodes, policy):
    return manipkit.collect("pusht", root, episodes=episodes, policy=policy, **BRIEF)


def chase(observations, lead=0.0):
    return observations[:, 2:4] + lead


class Counter:
    """It walks right by a pixel a step, and can only start again if it is reset."""

    steps = 1000

    def act(self, observations):
        self.steps += 1
        return np.full((len(observations), 2), self.steps)

    __call__ = act


class PlainReset(Counter):
    def reset(self):
        self.steps = 0


class MaskedReset(Counter):
    def reset(self, mask):
        self.steps = 0 if mask.all() else 500


class SeededReset(Counter):
    def reset(self, seed=None):
        self.steps = 0 if seed is None else 500


@pytest.mark.parametrize(
    "policy",
    [PlainReset(), MaskedReset(), SeededReset(), PlainReset().act, partial(PlainReset().act), f"{__name__}:WALKER"],
)
def test_a_policy_with_a_memory_is_reset_for_each_episode(policy, tmp_path):
    collect(tmp_path, 25, policy)
    rows = columns(tmp_path / "data/chunk-000/file-000.parquet")
    assert np.array_equal(rows["action"][:, 0], rows["frame_index"] + 1)


WALKER = PlainReset()


def test_a_loaded_policy_and_its_method_play_as_its_checkpoint_does():
    loaded = manipkit.load_policy("bc")
    by_name, *others = (manipkit.eval("pusht", policy=policy, episodes=40) for policy in ("bc", loaded, loaded.act))
    assert [result["per_episode"] for result in others] == [by_name["per_episode"]] * 2


def test_the_push_t_expert_may_be_given_as_an_object():
    assert manipkit.eval("pusht", policy=manipkit.PushTExpert(), episodes=3)["success_rate"] == 1


@pytest.mark.parametrize(("policy", "message"), [(PlainReset, "is a class"), (7, "neither be called")])
def test_what_is_no_policy_is_named(policy, message):
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.eval("pusht", policy=policy)


def late_change(observations):
    """It differs only once the pusher has come near the block."""
    is_near = np.linalg.norm(observations[:, :2] - observations[:, 2:4], axis=1) < 30
    return chase(observations) + is_near[:, None]


@pytest.mark.parametrize("episodes", [3, 6])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda seen: chase(seen), lambda seen: chase(seen, 0.5)),
        (lambda seen: chase(seen), lambda seen: late_change(seen)),
        (partial(chase, lead=1), partial(chase, lead=2)),
    ],
)
def test_another_policy_of_the_same_name_is_refused(first, second, episodes, tmp_path):
    collect(tmp_path, 3, first)
    before = snapshot(tmp_path)
    with pytest.raises(manipkit.UsageError, match="is not the one that acted"):
        collect(tmp_path, episodes, second)
    assert snapshot(tmp_path) == before
    assert collect(tmp_path, episodes, first).episodes == episodes


def test_an_expert_that_was_edited_without_a_new_revision_is_refused(tmp_path, monkeypatch):
    manipkit.collect("push-puck", tmp_path, episodes=1, **BRIEF)
    act = PuckExpert.act
    monkeypatch.setattr(PuckExpert, "act", lambda *arguments: 0.9 * act(*arguments))
    with pytest.raises(manipkit.UsageError, match="is not the one that acted"):
        manipkit.collect("push-puck", tmp_path, episodes=2, **BRIEF)


class Noisy:
    def __init__(self, seed, lead=0.0, persists=False):
        self.rng = np.random.default_rng(seed)
        self.lead = lead
        self.persists = persists

    def reset(self, mask):
        self.noise = self.rng.normal(0, 10, (len(mask), 2))

    def act(self, observations):
        if not self.persists:
            self.noise = self.rng.normal(0, 10, self.noise.shape)
        return chase(observations, self.lead) + self.noise


@pytest.mark.parametrize(("persists", "other_lead"), [(False, 12), (True, 50)])
def test_a_random_policy_resumes_and_another_random_one_does_not(persists, other_lead, tmp_path):
    collect(tmp_path, 10, Noisy(0, persists=persists))
    for seed in range(1, 6):
        assert collect(tmp_path, 10, Noisy(seed, persists=persists)).episodes == 10
    with pytest.raises(manipkit.UsageError, match="is not the one that acted"):
        collect(tmp_path, 11, Noisy(6, other_lead, persists))


@pytest.mark.parametrize("spread", [5, 100, 250])
def test_noise_does_not_pass_for_a_policy_that_had_none(spread, tmp_path):
    rng = np.random.default_rng(0)
    policies = [lambda seen, size=size: chase(seen) + size * rng.uniform(-1, 1, (len(seen), 2)) for size in (0, spread)]
    collect(tmp_path, 20, policies[0])
    with pytest.raises(manipkit.UsageError, match="is not the one that acted"):
        collect(tmp_path, 21, policies[1])
