"""The example task as its author would ship it: installed with pip, and used through the command."""

import ast
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.authoring.tasks import EXAMPLE, EXAMPLE_ID
from tests.helpers import cli, columns, decode

SOURCE = (EXAMPLE / "cube_in_bowl.py").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment variables of a process in which the example is installed."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True, capture_output=True)
    shutil.rmtree(source)
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def python(code, env):
    result = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def command(*arguments, env=None):
    result = cli(*arguments, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_example_is_short_without_its_expert():
    functions = [node for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.FunctionDef)]
    (expert,) = (function for function in functions if function.name == "expert")
    expert_lines = expert.end_lineno - expert.lineno + 1
    assert len(SOURCE.splitlines()) - expert_lines <= 60


def test_the_example_imports_only_from_the_top_of_manipkit():
    imports = [node for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", None) for node in imports} == {"manipkit"}


def test_importing_manipkit_finds_the_task_and_imports_nothing_heavy(installed):
    code = f"""
import sys, gymnasium, manipkit
print(gymnasium.spec({EXAMPLE_ID!r}).max_episode_steps, sys.modules.keys() & {{"mujoco", "numba", "cube_in_bowl"}})
"""
    assert python(code, installed) == "300 set()"


def test_the_task_can_be_imported_before_manipkit(installed):
    code = f"""
import cube_in_bowl, gymnasium
print(type(gymnasium.make({EXAMPLE_ID!r}).unwrapped.task) is cube_in_bowl.CubeInBowl)
"""
    assert python(code, installed) == "True"


def test_list_shows_the_task(installed):
    assert f"cube-in-bowl: Put the named cube in the bowl.\n  {EXAMPLE_ID}\n" in command("list", env=installed)


@pytest.mark.slow
def test_eval_finds_that_the_expert_solves_it(installed, tmp_path):
    command("eval", "cube-in-bowl", "--episodes=40", "--report", tmp_path / "report.json", env=installed)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["success_rate"] >= 0.95
    assert report["milestone_rates"].keys() == {"grasped", "placed"}


@pytest.mark.slow
def test_review_finds_nothing_wrong(installed, tmp_path):
    command("review", "cube-in-bowl", "--report", tmp_path / "report.json", env=installed)
    assert json.loads((tmp_path / "report.json").read_text())["findings"] == []


@pytest.mark.slow
def test_its_dataset_is_proved_and_exported_where_the_task_is_not_installed(installed, tmp_path):
    def proof(dataset, env=None):
        command("validate", dataset, "--replay", "--report", tmp_path / "report.json", env=env)
        return json.loads((tmp_path / "report.json").read_text())["proof"]

    recorded = tmp_path / "recorded"
    options = ["--episodes=4", "--seed=e", "--size=32", "--workers=2"]
    command("collect", "cube-in-bowl", recorded, *options, env=installed)
    assert proof(recorded, installed) == "bit-exact"

    assert "cube-in-bowl" not in command("list")
    assert proof(recorded) == "bit-exact"
    exported = tmp_path / "exported"
    command("export", recorded, exported, "--size=48")
    assert proof(exported) == "bit-exact"

    rows = columns(recorded / "data/chunk-000/file-000.parquet")
    exported_rows = columns(exported / "data/chunk-000/file-000.parquet")
    assert set(rows["task_index"]) == {0, 1}
    assert rows.keys() == exported_rows.keys()
    for name, values in rows.items():
        assert exported_rows[name].tolist() == values.tolist(), name
    assert (exported / "meta/tasks.parquet").read_bytes() == (recorded / "meta/tasks.parquet").read_bytes()
    frames = decode(exported / "videos/observation.images.base_camera/chunk-000/file-000.mp4")
    assert [image.shape for _, image in frames] == [(48, 48, 3)] * len(rows["index"])


def test_the_docs_show_the_example_as_it_is():
    assert SOURCE in (EXAMPLE.parents[1] / "docs/adding-a-task.md").read_text()
