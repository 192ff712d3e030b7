"""Each episode has its own instruction, in the env and in a dataset."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit import Pick, Place, Retreat, Sequence, UsageError, at_rest, inside
from manipkit.world.world import World
from tests.authoring.tasks import EXAMPLE_ID, TABLE_HEIGHT, imported_example, play
from tests.helpers import assert_same_content, columns

# The first two episodes of this seed have different instructions.
RECIPE = {"seed": "e", "size": 16, "workers": 1}
ROWS = "data/chunk-000/file-000.parquet"
INSTRUCTIONS = {color: f"Put the {color} cube in the bowl." for color in ("red", "blue")}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two solved episodes, one with each instruction. Do not change it."""
    root = tmp_path_factory.mktemp("instructions") / "dataset"
    with imported_example():
        assert manipkit.collect("cube-in-bowl", root, episodes=2, **RECIPE).solved == 2
    return root


def task_table(root):
    table = pq.read_table(root / "meta/tasks.parquet").to_pydict()
    indices = table.pop("task_index")
    (texts,) = table.values()
    return dict(zip(indices, texts, strict=True))


def listed_episodes(root):
    return [row for path in sorted(root.glob("meta/episodes/*/*.parquet")) for row in pq.read_table(path).to_pylist()]


def test_each_row_leads_to_the_instruction_that_names_the_cube_in_the_bowl(recorded):
    rows = columns(recorded / ROWS)
    table = task_table(recorded)
    assert sorted(table.values()) == sorted(INSTRUCTIONS.values())
    names = json.loads((recorded / "meta/info.json").read_text())["features"]["observation.environment_state"]["names"]

    for episode in listed_episodes(recorded):
        is_in_episode = rows["episode_index"] == episode["episode_index"]
        last = dict(zip(names, rows["observation.environment_state"][is_in_episode][-1], strict=True))
        colors_in_bowl = []
        for color in INSTRUCTIONS:
            offset = [last[f"{color}_cube_pos.{axis}"] - last[f"white_bowl_pos.{axis}"] for axis in "xyz"]
            if np.linalg.norm(offset) < 0.04:
                colors_in_bowl.append(color)
        (color,) = colors_in_bowl
        assert {table[index] for index in rows["task_index"][is_in_episode]} == {INSTRUCTIONS[color]}
        assert episode["tasks"] == [INSTRUCTIONS[color]]


def test_extending_with_a_new_instruction_gives_the_content_of_one_run(recorded, cube_in_bowl, tmp_path):
    manipkit.collect("cube-in-bowl", tmp_path, episodes=1, **RECIPE)
    assert len(task_table(tmp_path)) == 1
    manipkit.collect("cube-in-bowl", tmp_path, episodes=2, **RECIPE)
    assert_same_content(tmp_path, recorded)


@pytest.mark.slow
def test_two_shards_share_one_task_table_however_many_runs_made_them(cube_in_bowl, tmp_path):
    recipe = {**RECIPE, "settings": {"max_episode_steps": 2}}
    at_once = tmp_path / "at-once"
    manipkit.collect("cube-in-bowl", at_once, episodes=106, **recipe)
    for episodes in (1, 99, 101, 106):
        manipkit.collect("cube-in-bowl", tmp_path / "in-turn", episodes=episodes, **recipe)
    assert_same_content(tmp_path / "in-turn", at_once)

    shards = [columns(path) for path in sorted(at_once.glob("data/*/*.parquet"))]
    assert [set(shard["task_index"]) for shard in shards] == [{0, 1}, {0, 1}]
    table = task_table(at_once)
    instructions = [table[index] for shard in shards for index in shard["task_index"][shard["frame_index"] == 0]]
    envs = gym.make_vec(EXAMPLE_ID, 106)
    envs.reset(seed=[episode["seed"] for episode in listed_episodes(at_once)])
    assert instructions == envs.unwrapped.instructions


@pytest.mark.parametrize("replay", [False, True])
def test_an_episode_that_is_given_the_other_task_index_is_caught(recorded, tmp_path, replay):
    root = shutil.copytree(recorded, tmp_path / "copy")
    table = pq.read_table(root / ROWS)
    indices = table["task_index"].to_numpy()
    swapped = np.where(table["episode_index"].to_numpy() == 1, 1 - indices, indices)
    place = table.column_names.index("task_index")
    pq.write_table(table.set_column(place, table.field(place), pa.array(swapped)), root / ROWS)

    report = manipkit.validate(root, replay=replay, workers=1)
    assert not report["ok"]
    assert "task_index" in json.dumps(report["findings"])


@pytest.mark.parametrize("color", INSTRUCTIONS)
def test_rewording_either_instruction_refuses_extending(recorded, cube_in_bowl, tmp_path, monkeypatch, color):
    root = shutil.copytree(recorded, tmp_path / "copy")
    original = cube_in_bowl.instruction
    monkeypatch.setattr(cube_in_bowl, "instruction", lambda task, setup: original(task, setup).replace(color, "dark"))
    with pytest.raises(UsageError, match="dark cube"):
        manipkit.collect("cube-in-bowl", root, episodes=3, **RECIPE)
    assert_same_content(root, recorded)


def test_a_vector_env_gives_the_instructions_of_the_episodes_that_are_under_way(cube_in_bowl):
    envs = gym.make_vec(EXAMPLE_ID, 8, max_episode_steps=1).unwrapped
    observation, _ = envs.reset(seed=0)
    first = envs.instructions
    for _ in range(3):
        colors = ["red" if is_red else "blue" for is_red, _ in observation["target"]]
        assert envs.instructions == [INSTRUCTIONS[color] for color in colors]
        observation, *_ = envs.step(np.zeros((8, 7)))
    assert envs.instructions != first


def test_putting_the_wrong_cube_in_the_bowl_never_succeeds(cube_in_bowl):
    class WithDistractor(cube_in_bowl):
        def build(self, scene):
            super().build(scene)
            self.distractor = scene.choice("distractor", self.cubes)

        def reset(self, setup, rng):
            super().reset(setup, rng)
            (other,) = (cube for cube in self.cubes if cube is not self.target.chosen(setup))
            self.distractor.pick(setup, other)

    task = WithDistractor()
    place = Place(task.arm, task.distractor, into=task.bowl)
    world = World(task, 2)
    world.reset_all([0, 1])

    def has_finished(state):
        assert not task.evaluate(state).success.any()
        return place.is_done(state) & at_rest(state, task.distractor)

    assert play(world, Sequence(Pick(task.arm, task.distractor), place, Retreat(task.arm)), has_finished).all()
    assert inside(world.state, task.distractor, task.bowl).all()


def test_both_cubes_in_the_bowl_are_no_success(cube_in_bowl):
    task = cube_in_bowl()
    world = World(task, 2)
    world.reset_all([0, 0])
    for state, other_offset in zip(world.state, (0.2, 0.021), strict=True):
        task.bowl.place(state, (0, 0))
        for cube in task.cubes:
            offset = -0.021 if cube is task.target.chosen(state) else other_offset
            cube.place(state, (offset, 0, TABLE_HEIGHT + 0.025), yaw=0)
    outcome = task.evaluate(world.state)
    assert outcome.milestones["placed"].tolist() == [True, True]
    assert outcome.success.tolist() == [True, False]
