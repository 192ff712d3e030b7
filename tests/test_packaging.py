import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PLUGIN = """
import mujoco

from manipkit import TabletopTask, register


@register("registered", seconds=1)
class Task(TabletopTask):
    pass
"""
PLUGIN_ENTRY = """
PLAIN = {"summary": "", "envs": {"acme/Plain-v0": "acme_task:Task"}, "max_episode_steps": 9,
         "expert": "acme_task:Expert"}
"""


@pytest.fixture
def python_without_mujoco(tmp_path):
    """A new virtual environment with every package of this one, except MuJoCo, and with a plug-in's arm tasks."""
    root = tmp_path / "venv"
    venv.create(root, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(root)}))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith("mujoco"):
            (site / package.name).symlink_to(package)
    (site / "acme_task.py").write_text(PLUGIN)
    (site / "acme_entry.py").write_text(PLUGIN_ENTRY)
    (site / "acme-1.dist-info").mkdir()
    (site / "acme-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (site / "acme-1.dist-info/entry_points.txt").write_text(
        "[manipkit.tasks]\nplain = acme_entry:PLAIN\nregistered = acme_task\n"
    )
    return root / "bin/python"


@pytest.mark.skipif(os.name == "nt", reason="The environment is made of symbolic links.")
def test_all_but_the_arm_tasks_work_without_mujoco(python_without_mujoco, tmp_path):
    script = ROOT / "tests/without_mujoco.py"
    result = subprocess.run([python_without_mujoco, script, "plain", "registered"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.slow
def test_an_install_from_a_git_url_runs_the_main_job_and_knows_its_commit(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([*pip, f"git+{source.as_uri()}"], check=True, capture_output=True)
    shutil.rmtree(source)
    # Run from `site`, whose copy then comes first on the path.
    collect = [sys.executable, "-m", "manipkit", "collect", "pusht", tmp_path / "out", "--episodes=2"]
    subprocess.run(collect, cwd=site, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, check=True)

    manifest = json.loads((tmp_path / "out/meta/manipkit.json").read_text())
    assert (manifest["solved"], manifest["versions"]["commit"]) == (2, commit)
