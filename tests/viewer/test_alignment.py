"""`view TASK --like DATASET`, worked in a browser."""

import json
import shutil
import time

import numpy as np
import pytest
from PIL import Image

import manipkit
from manipkit.datasets.reader.images import read_images
from manipkit.datasets.reader.opening import open_dataset
from manipkit.viewer.alignment import Alignment, Viewpoint
from tests.viewer.driver import until

TRUE_VIEW = Viewpoint(eye=(0.45, -0.25, 0.3), target=(0.15, 0.0, 0.05), up=(0, 0, 1), fov_deg=55.0, roll_deg=6.0)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A stand-in for a real recording, from a camera in a known place, of an arm that rests in an unusual pose."""
    root = tmp_path_factory.mktemp("alignment") / "real"
    cameras = {"desk": {"mount": "base", **TRUE_VIEW.settings()}, "hand": {"based_on": "wrist"}}
    settings = {"camera_cfgs": cameras, "cameras": list(cameras), "rest_deg": [25, -101, 70, 60, 40, 30]}
    manipkit.collect("pick-object", root, episodes=1, size="160x120", settings=settings | {"max_episode_steps": 60})
    shutil.rmtree(root / "meta/manipkit")
    (root / "meta/manipkit.json").unlink()
    return root


def point(viewer, label):
    return [float(field.input_value()) for field in viewer.control(label).locator("input").all()]


def at_rest(viewer, label):
    """The browser's camera glides on after a drag."""

    def unchanged():
        before = point(viewer, label)
        time.sleep(1)
        return before == point(viewer, label) and before

    return until(unchanged)


def outline(image):
    return (image == (0, 255, 120)).all(axis=2)


@pytest.mark.parametrize("frame", [0, 50])
def test_the_outline_lies_on_the_real_arm_only_from_the_real_viewpoint(real, frame):
    alignment = Alignment("pick-object", real, {}, {})
    (picture,) = read_images(open_dataset(real), "observation.images.desk", 0, [frame])
    edges = np.hypot(*np.gradient(picture.mean(axis=2)))
    at_first = edges[outline(alignment.overlay("desk", frame, 1.0))].mean()
    alignment.viewpoints["desk"] = TRUE_VIEW
    overlay = alignment.overlay("desk", frame, 1.0)
    assert edges[outline(overlay)].mean() > 2 * at_first
    assert np.array_equal(overlay[~outline(overlay)], picture[~outline(overlay)])


def test_a_dragged_camera_and_its_backdrop_reach_the_dataset(view, real, tmp_path):
    viewer = view("pick-object", "--like", real, "--settings", "setup/mine.json")
    until(lambda: (viewer.scene()[..., 1] - viewer.scene()[..., 0]).max() > 80)  # The outline is green.
    time.sleep(1)
    assert point(viewer, "Eye") == [0.56, 0, 0.34]
    viewer.drag((300, 300), (360, 320))
    until(lambda: point(viewer, "Eye")[1] < -0.05)
    dragged = at_rest(viewer, "Eye")
    viewer.type("Target", -0.02, place=1)
    assert at_rest(viewer, "Target") == [0.18, -0.02, 0.085]

    viewer.type("Field of view", 60)
    viewer.tick("Frame as backdrop")
    viewer.choose("Camera", "hand")
    until(lambda: point(viewer, "Eye") != dragged)
    time.sleep(1.5)
    viewer.press("Save")
    until(lambda: viewer.read()["status"].startswith("Saved"))
    viewer.interrupt()

    moved = shutil.move(tmp_path / "setup", tmp_path / "moved")
    saved = json.loads((moved / "mine.json").read_text())
    desk = saved["camera_cfgs"]["desk"]
    assert desk["eye"] == pytest.approx(dragged, abs=0.003)
    assert desk["target"] == pytest.approx([0.18, -0.02, 0.085], abs=0.001)
    assert np.degrees(desk["fov"]) == pytest.approx(60, abs=0.01)
    assert "eye" not in saved["camera_cfgs"]["hand"]

    out = tmp_path / "sim"
    settings = {"max_episode_steps": 4}
    manipkit.collect("pick-object", out, episodes=1, like=real, settings_file=moved / "mine.json", settings=settings)
    (simulated,) = read_images(open_dataset(out), "observation.images.desk", 0, [0])
    backdrop = np.asarray(Image.open(moved / "mine-desk.png"))
    assert np.median(np.abs(simulated.astype(int) - backdrop)) < 12
    stored = json.loads((out / "meta/manipkit.json").read_text())["recipe"]["tasks"][0]["settings"]
    assert stored["camera_cfgs"]["desk"]["eye"] == desk["eye"]
