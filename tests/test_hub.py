import shutil

import pytest

import manipkit
from tests.helpers import OFFICIAL, cli, snapshot
from tests.hub import Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The client reads its settings as it is imported, so these tests run the command."""
    with Hub() as server:
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
        settings = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": tmp_path / "home",
            "HF_TOKEN": "token",
            "HF_HUB_DISABLE_XET": 1,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        yield server
        server.shutdown()
    assert server.unknown == []


def succeeds(*arguments):
    result = cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_only_the_datasets_files_go_up_privately_with_the_tag_and_come_back_whole(hub, dataset, dataset_copy, tmp_path):
    (tmp_path / "secret").write_text("key")
    for name in (".env", "notes.txt", "meta/tokens.json", "videos/old.mp4", ".git/config"):
        (dataset_copy / name).parent.mkdir(exist_ok=True)
        (dataset_copy / name).write_text("mine")
    (dataset_copy / "LICENSE").symlink_to(tmp_path / "secret")
    said = succeeds("publish", dataset_copy, "lab/set")
    assert ("private" in said, ".env, .git/, LICENSE, meta/tokens.json, notes.txt, videos/old.mp4" in said) == (
        True,
        True,
    )
    repo = hub.repos["lab/set"]
    assert (repo.private, repo.files("v3.0") == snapshot(dataset)) == (True, True)

    assert "replay" in succeeds("validate", "hf://lab/set", "--replay")
    succeeds("report", "hf://lab/set", "--out", tmp_path / "page.html")
    assert "lab/set" in (tmp_path / "page.html").read_text()


def test_an_upload_resumes_and_a_smaller_dataset_replaces_a_larger_one(hub, dataset, tmp_path):
    hub.uploads_allowed = 3
    result = cli("publish", dataset, "lab/set", "--public")
    assert (result.returncode, "Traceback" in result.stderr, "v3.0" in hub.repos["lab/set"].refs) == (2, False, False)
    hub.uploads_allowed = 100
    assert "public" in succeeds("publish", dataset, "lab/set")
    assert len(hub.uploads) == len(set(hub.uploads)) > 3
    assert hub.repos["lab/set"].files("v3.0") == snapshot(dataset)

    manipkit.collect("pusht", tmp_path / "small", episodes=2, size=16)
    succeeds("publish", tmp_path / "small", "lab/set")
    assert hub.repos["lab/set"].files("v3.0") == snapshot(tmp_path / "small")


def test_other_layouts_go_up_whole_under_their_own_tag(hub, lewm):
    for root, tags in (lewm, ["main"]), (OFFICIAL / "lerobot-v2.1", ["main", "v2.1"]):
        succeeds("publish", root, f"lab/{root.name}")
        repo = hub.repos[f"lab/{root.name}"]
        assert (list(repo.refs), sorted(repo.files())) == (tags, sorted(snapshot(root)))
    succeeds("validate", "hf://lab/lerobot-v2.1")


def test_failures_are_named_and_upload_nothing(hub, dataset, dataset_copy, monkeypatch):
    shutil.rmtree(dataset_copy / "videos")
    monkeypatch.setenv("HF_TOKEN", "stale")
    for arguments, status, message in [
        (["publish", dataset_copy, "lab/set"], 1, "Nothing was uploaded. A file is missing"),
        (["publish", dataset, "set"], 2, "Give owner/name"),
        (["publish", dataset, "lab/set"], 2, "hf auth login"),
        (["view", "hf://lab/none", "--port=0"], 2, "Cannot fetch hf://lab/none: Repository not found"),
    ]:
        result = cli(*arguments)
        assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (status, True, False), (
            result.stderr
        )
    assert hub.repos == {}
