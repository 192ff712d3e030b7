import signal
import sys

import numpy as np
import pytest

import manipkit
from manipkit.datasets.manifest import read_manifest
from manipkit.recording import teleoperated as takes_module
from manipkit.recording.layouts import layout_type
from manipkit.recording.teleoperated import open_teleoperation_recorder
from manipkit.storage.archive import stored_episodes
from manipkit.storage.tasks import installed_task
from tests.archives import only_task
from tests.helpers import columns, decode
from tests.viewer.driver import HEIGHT, PANEL, WIDTH, until

MIDDLE = np.array([WIDTH - PANEL, HEIGHT]) / 2
# No script could solve Push-T with the mouse in good time.
SOLVED_AT_ONCE = """
from dataclasses import replace

import numpy as np

import manipkit.cli
from manipkit.tasks.pusht import PushT

evaluate = PushT.evaluate
PushT.evaluate = lambda task, state: replace(evaluate(task, state), strict_success=np.ones(len(state), bool))
manipkit.cli.main()
"""


def played(viewer, steps):
    """Pauses the take after at least so many steps, and tells how many it has."""
    until(lambda: int(viewer.read()["step"]) >= steps)
    viewer.press("Pause")
    viewer.shows("recording", episode="Paused. Drag to go on.")
    return int(viewer.read()["step"])


@pytest.mark.slow
def test_kept_takes_survive_a_closed_tab_and_ctrl_c_and_discarded_ones_leave_nothing(view, tmp_path):
    viewer, lengths = view("pusht", "--record", "takes"), []
    for way, button in ((1, 1), "Keep"), ((1, -1), "Discard"), ((-1, -1), "Keep"):
        until(lambda: viewer.scene().min() < 200)
        viewer.shows("recording", episode="Drag to begin.")
        viewer.drag(MIDDLE.tolist(), (MIDDLE + 140 * np.array(way)).tolist())
        lengths += [played(viewer, 25)] * (button == "Keep")
        viewer.press(button)
    viewer.shows("recording", kept=2, episode="Drag to begin.")
    viewer.drag(MIDDLE.tolist(), (MIDDLE + 50).tolist())
    viewer.page.close()
    viewer.open()
    viewer.shows("recording", kept=2, episode="Paused. Drag to go on.")
    assert "of 2" in viewer.interrupt()

    root = tmp_path / "takes"
    assert manipkit.validate(root, replay=True)["ok"]
    rows = columns(root / "data/chunk-000/file-000.parquet")
    assert np.bincount(rows["episode_index"]).tolist() == lengths
    assert len(decode(next(root.rglob("*.mp4")))) == sum(lengths)
    assert np.sign(rows["observation.state"][np.cumsum(lengths) - 1] - 256).tolist() == [[1, 1], [-1, -1]]
    assert sorted(path.name for path in root.iterdir()) == ["README.md", "data", "meta", "videos"]


def solve(viewer):
    until(lambda: viewer.scene().min() < 200)
    viewer.drag(MIDDLE.tolist(), (MIDDLE + 50).tolist())
    viewer.shows("recording", episode="Solved. Keep or discard it.")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["SIGINT", *(pytest.param(name, marks=pytest.mark.slow) for name in ("SIGTERM", "SIGHUP"))]
)
def test_a_solved_take_is_kept_when_the_viewer_is_stopped(name, view, tmp_path):
    viewer = view("pusht", "--record", "takes", "--size", 32, command=[sys.executable, "-c", SOLVED_AT_ONCE])
    solve(viewer)
    viewer.interrupt(getattr(signal, name))
    result = manipkit.validate(tmp_path / "takes", strict=True)
    assert (result["ok"], result["episodes"]) == (True, 1)


@pytest.mark.slow
def test_a_solved_take_is_kept_when_the_last_tab_closes(view, tmp_path):
    viewer = view("pusht", "--record", "takes", "--size", 32, command=[sys.executable, "-c", SOLVED_AT_ONCE])
    solve(viewer)
    viewer.page.close()
    until((tmp_path / "takes/meta/info.json").exists)
    viewer.interrupt()
    assert manipkit.validate(tmp_path / "takes")["episodes"] == 1


@pytest.mark.slow
def test_the_tool_is_dragged_and_the_gripper_toggled(view, tmp_path):
    viewer = view("lift-bottle", "--record", "takes", "--size", 32, "--set", "visual=false", "--set", "dr_scale=0")

    def red_arrow():
        """Its head, which is the rightmost part of the handle."""
        red, green, blue = np.moveaxis(viewer.scene(), 2, 0)
        pixels = np.argwhere((red > 225) & (green < 140) & (blue > green + 20))[:, ::-1]
        return pixels[pixels[:, 0] > pixels[:, 0].max(initial=0) - 8]

    until(lambda: len(red_arrow()) > 8)
    x, y = np.median(red_arrow(), axis=0).tolist()
    viewer.drag([x, y], [x + 50, y + 10])
    viewer.shows("recording", episode="Recording.")
    steps = played(viewer, 20)
    viewer.page.keyboard.press("g")
    viewer.shows("recording", episode="Recording.")
    steps = played(viewer, steps + 20)
    viewer.tick("Gripper closed")
    viewer.shows("recording", episode="Recording.")
    played(viewer, steps + 20)
    viewer.press("Keep")
    viewer.shows("recording", kept=1)
    viewer.interrupt()

    assert manipkit.validate(tmp_path / "takes", replay=True)["ok"]
    rows = columns(tmp_path / "takes/data/chunk-000/file-000.parquet")
    assert np.abs(rows["action"]).max() <= 1, "the arm obeys no more, however far the handle is dragged"
    state = rows["observation.state"]
    opening, tool = state[:, 12], state[:, 13:]
    assert (opening[0] > 0.08, opening.min() < 0.01, opening[-1] > 0.08) == (True, True, True)
    assert tool[-1, 0] - tool[0, 0] > 0.03


def test_takes_that_a_killed_run_had_not_written_are_written_by_the_next(dataset, tmp_path, monkeypatch):
    manifest, root = read_manifest(dataset), tmp_path / "takes"
    recipe, episodes = manifest.recipe, stored_episodes(dataset, manifest)
    layout = layout_type("lerobot")({recipe.task_list: installed_task(only_task(dataset))}, recipe.size)

    def keep_two():
        with open_teleoperation_recorder(root, recipe, layout) as takes:
            with pytest.raises(manipkit.UsageError, match="Another manipkit"):
                open_teleoperation_recorder(root, recipe, layout).__enter__()
            takes.keep(next(episodes)), takes.keep(next(episodes))

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(takes_module, "record", lambda *_: 1 / 0)
        keep_two()
    result = manipkit.validate(root)
    counts = {finding["code"]: finding["count"] for finding in result["findings"]}
    assert (result["ok"], counts) == (False, {"run-unfinished": 1, "takes-waiting": 2})
    with pytest.raises(manipkit.UsageError, match="was made with seed=pusht, not other"):
        open_teleoperation_recorder(root, recipe.model_copy(update={"seed": "other"}), layout).__enter__()
    with open_teleoperation_recorder(root, recipe, layout) as takes:
        assert next(takes.seeds) == next(episodes).seed
    assert (read_manifest(root).episodes, manipkit.validate(root, replay=True)["ok"]) == (2, True)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(takes_module, "record", lambda *_: 1 / 0)
        keep_two()
    assert [(each["code"], each["count"]) for each in manipkit.validate(root)["findings"]] == [("takes-waiting", 2)]


@pytest.mark.slow
def test_either_of_two_arms_is_driven_while_the_other_holds_still(view, tmp_path):
    viewer = view("pick-place", "--record", "takes", "--size", 32, "--set", "robot=so101-dual")

    def type_a_height():
        viewer.type("Tool", 0.84, place=2)
        return viewer.read("recording")["episode"] == "Recording."

    def raise_the_tool(steps):
        until(type_a_height)  # A menu that is still closing takes the focus back.
        return played(viewer, steps + 30)

    switched_at = raise_the_tool(0)
    left_y = viewer.control("Tool").locator("input[type=text]").nth(1).input_value()
    viewer.choose("Arm", "right")
    until(lambda: viewer.control("Tool").locator("input[type=text]").nth(1).input_value() != left_y)
    raise_the_tool(switched_at)
    viewer.press("Keep")
    viewer.shows("recording", kept=1)
    viewer.interrupt()

    assert manipkit.validate(tmp_path / "takes", replay=True)["ok"]
    state = columns(tmp_path / "takes/data/chunk-000/file-000.parquet")["observation.state"]
    (left_first, right_first), (left_later, right_later) = (
        np.ptp(part, axis=0).reshape(2, 6).max(axis=1) for part in np.split(state, [switched_at])
    )
    assert min(left_first, right_later) > 8
    assert max(right_first, left_later) < 2.5
