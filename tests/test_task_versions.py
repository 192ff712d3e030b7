"""Commands use a task's newest id, and what was made under an older one keeps that one's defaults."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

import manipkit
from manipkit.policies.learned.checkpoint import open_checkpoint
from manipkit.policies.learned.contract import Contract
from manipkit.storage.settings import differing_settings
from manipkit.tasks.catalog import find
from tests.archives import only_task

SAMPLES = Path(__file__).parent / "samples"
RELEASED_CABINET = SAMPLES / "v1-whole-open-cabinet"


@pytest.mark.parametrize("name", ["PushPuck", "OpenCabinet"])
def test_an_older_id_is_made_without_a_warning_and_is_not_randomised(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        old, new = (gym.make(f"manipkit/{name}-v{version}") for version in (0, 1))
    assert "dr_scale" not in old.reset(seed=0)[1]
    assert new.reset(seed=0)[1]["dr_scale"] == 1
    assert (new.spec.name, new.spec.version) == (name, 1)


def test_the_command_that_began_a_released_dataset_goes_on_extending_it(tmp_path):
    root = shutil.copytree(RELEASED_CABINET, tmp_path / "set")
    for episodes in (2, 3):  # The first run also upgrades the format.
        assert manipkit.collect("open-cabinet", root, episodes=episodes, size=16, workers=1).new_episodes == 1
    assert only_task(root).settings["dr_scale"] is None
    assert "--set dr_scale=null" in (root / "README.md").read_text()
    with pytest.raises(manipkit.UsageError, match=r"dr_scale=None, not 1\.0"):
        manipkit.collect("open-cabinet", root, episodes=4, size=16, settings={"dr_scale": 1})


def test_settings_from_before_randomisation_differ_from_the_present_defaults():
    released = only_task(RELEASED_CABINET).settings
    present = json.loads(gym.make("manipkit/OpenCabinet-v1").unwrapped.task.settings.model_dump_json())
    assert differing_settings("open-cabinet", released, present) == [("dr_scale", None, 1.0), ("look", "wild", "desk")]


def test_a_released_checkpoint_runs_in_the_version_that_it_was_trained_for():
    first_version = gym.make("manipkit/OpenCabinet-v0").unwrapped.task
    contract = Contract.of(find("open-cabinet"), first_version)
    sample = open_checkpoint(SAMPLES / "v1-checkpoint-state")

    def checkpoint_for(env_id):
        fields = {"contract": contract.model_copy(update={"env_id": env_id})}
        fields["settings"] = only_task(RELEASED_CABINET).settings
        return replace(sample, card=sample.card.model_copy(update=fields))

    task = checkpoint_for("manipkit/OpenCabinet-v0").make_task("open-cabinet", {})
    assert task.settings.model_dump() == first_version.settings.model_dump()
    with pytest.raises(manipkit.UsageError, match="trained for manipkit/OpenCabinet-v7"):
        checkpoint_for("manipkit/OpenCabinet-v7").make_task("open-cabinet", {})
