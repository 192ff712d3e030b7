import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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
