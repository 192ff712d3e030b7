import json
import os
import subprocess
import sys

import pytest

import manipkit
from manipkit.cli import main
from manipkit.cli.options import parse_settings
from manipkit.evaluation.statistics import wilson_interval
from manipkit.robots.catalog import ROBOTS
from tests.helpers import cli

POLICIES = """
import numpy as np

def still(observation): return observation["agent_pos"]
def nan(observation): return np.full((len(observation), 2), np.nan)
def flat(observation): return np.zeros(2)
def crashes(observation): return 1 / 0
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in this process, in a folder that holds only `my_policies.py`."""
    (tmp_path / "my_policies.py").write_text(POLICIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["manipkit", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call


def test_list_shows_each_task_and_its_ids(run):
    status, printed, _ = run("list")
    assert status == 0
    assert all(word in printed for word in ("pusht", "manipkit/PushT-v0", "manipkit/PushTGoal-v0"))
    assert f"Robots: {', '.join(ROBOTS)}\n" in printed


def test_list_as_json_needs_neither_mujoco_nor_the_robots_models():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "manipkit", "list", "--json"], capture_output=True, text=True
    )
    assert not any(module in result.stderr for module in ("mujoco", "manipkit.robots"))
    listed = json.loads(result.stdout)
    tasks = {task["name"]: task for task in listed["tasks"]}
    assert listed["robots"] == list(ROBOTS)
    assert tasks["pusht"]["robots"] == []
    assert tasks["pick-place"] == {
        "name": "pick-place",
        "summary": "Put the named object in a bowl, a bin, a tray or a plate.",
        "env_ids": ["manipkit/PickPlace-v0"],
        "robots": list(ROBOTS),
    }


def test_collect_shows_progress_and_a_summary(tmp_path):
    result = cli("collect", "pusht", "out", "--episodes", 3, "--seed", 7, cwd=tmp_path)
    assert result.returncode == 0
    assert "3/3" in result.stderr
    assert all(text in result.stdout for text in ("3 of 3 (100.0%)", "kB", str(tmp_path / "out")))


def test_eval_writes_its_report(run, tmp_path):
    status, printed, _ = run("eval pusht --episodes 5 --first-seed 10 --set contact_friction=0.5 --report a/r.json")
    report = json.loads((tmp_path / "a/r.json").read_text())
    assert (status, "100.0%" in printed) == (0, True)
    assert report == manipkit.eval("pusht", episodes=5, first_seed=10, settings={"contact_friction": 0.5})
    assert [row["seed"] for row in report["per_episode"]] == [10, 11, 12, 13, 14]
    assert report["median_solved_step"] == sorted(row["length"] for row in report["per_episode"])[2]


def test_eval_takes_a_function_from_the_working_directory(run):
    status, printed, _ = run("eval pusht --episodes 3 --policy my_policies:still --set obs_type=pixels_agent_pos")
    assert (status, "none solved" in printed) == (0, True)


def test_an_episode_that_forces_the_block_out_of_the_arena_is_invalid():
    def bulldoze(observation):
        return observation[:, 2:4] + [0, 25] + 0.5 * (observation[:, 2:4] - observation[:, :2]).clip(-40, 40)

    assert manipkit.eval("pusht", episodes=20, policy=bulldoze)["invalid_episodes"] > 0


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("True", True),
        ("None", None),
        ("(1, 2.5)", [1, 2.5]),
        ("1,2", [1, 2]),
        ("{'front': {'fov': 1.2, 'depth': true}}", {"front": {"fov": 1.2, "depth": True}}),
        ("so101-dual", "so101-dual"),
        ("front,wrist", "front,wrist"),
        ("__import__('os')", "__import__('os')"),
    ],
)
def test_set_takes_values_as_people_type_them(text, value):
    assert parse_settings([f"key={text}"]) == {"key": value}


@pytest.mark.parametrize(("name", "is_near"), [("dampin", True), ("Damping", True), ("sampling_rate", False)])
def test_only_a_near_name_is_suggested(name, is_near):
    with pytest.raises(manipkit.UsageError) as error:
        manipkit.eval("pusht", settings={name: 1})
    assert ("Did you mean" in str(error.value)) == is_near


def test_the_interval_is_wilsons():
    assert wilson_interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx([0, 0.1611], abs=1e-4)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("collect push-t out", "Did you mean 'pusht'"),
        ("collect pusht out --size 97", "97"),
        ("collect pusht out --size big", "big"),
        ("collect pusht out --size 100000", "4096"),
        ("collect pusht out --episodes 0", "episodes"),
        ("collect pusht out --episodes many", "--episodes"),
        ("collect pusht out --workers 0", "workers"),
        ("collect pusht out --format hdf5", "hdf5"),
        ("collect pusht out --until tomorrow", "tomorrow"),
        ("collect pusht out --sise 96", "--sise"),
        ("collect pusht out --set friction=0.5", "contact_friction"),
        ("collect pusht out --set contact_friction", "KEY=VALUE"),
        ("collect pusht out --set contact_friction=0,5", "[0, 5]"),
        ("collect pusht out --set damping=0 --set damping=1", "twice"),
        ("collect pusht out --set max_episode_steps=0", "max_episode_steps"),
        ("collect pusht out --policy oracle", "oracle"),
        ("collect pusht out --policy nowhere:act", "nowhere"),
        ("collect pusht out --policy my_policies:nan", "NaN"),
        ("collect pusht out --policy my_policies:flat", "shape (2,)"),
        ("collect pusht out --policy my_policies:crashes", "ZeroDivisionError"),
        ("collect pusht .", "my_policies.py"),
        ("eval pusht --report .", "is a folder"),
        ("eval pusht --report my_policies.py/r.json", "not a folder"),
        ("eval pusht --report my_policies.py", "is not a report"),
        ("eval manipkit/PushT-v0", "an env of the task pusht"),
        ("eval pusht --set render_mode=human", "render_mode"),
        ("eval lift-bottle --set randomisation=false", "dr_scale=0 turns it off"),
        ('eval push-puck --set camera_cfgs={"width":true}', "width"),
        ('eval push-puck --set camera_cfgs={"mount":"tol"}', "Did you mean 'tool'"),
        ("eval pusht --first-seed -1", "first_seed"),
    ],
)
def test_a_wrong_call_is_named_and_leaves_nothing(run, tmp_path, line, named):
    status, _, errors = run(line)
    assert status == 2
    assert named in errors
    assert [path.name for path in tmp_path.iterdir()] == ["my_policies.py"]


def test_kernels_compile_once_and_say_so(tmp_path):
    code = "from manipkit.pusht.planner.pose import Pose; Pose(0, 0, 0).coverage(Pose(1, 1, 0))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert (first.stderr.count("compiling"), second.stderr) == (1, "")
