"""A robot with two arms, of which one waits while the other works."""

import numpy as np
import pytest

import manipkit
from tests.helpers import BRISK, columns, decode
from tests.validation.editor import encode


@pytest.fixture
def recorded(tmp_path):
    settings = BRISK | {"robot": "so101-dual", "dr_scale": 0}
    return manipkit.collect("pick-place", tmp_path / "set", episodes=1, size="32x24", settings=settings, workers=1)


def test_a_waiting_arms_still_camera_is_sound_and_a_working_arms_is_frozen(recorded):
    assert recorded.findings == []

    state = columns(recorded.path / "data/chunk-000/file-000.parquet")["observation.state"]
    left_travel, right_travel = np.ptp(state, axis=0).reshape(2, 6)[:, :5].max(axis=1)
    working_wrist = "left_wrist" if left_travel > right_travel else "right_wrist"
    camera = f"observation.images.{working_wrist}"
    (video,) = (recorded.path / "videos" / camera).rglob("*.mp4")
    images = [rgb for _, rgb in decode(video)]
    encode(video, [images[0]] * len(images), rate=30)

    findings = manipkit.validate(recorded.path, workers=1)["findings"]
    frozen = {finding["feature"] for finding in findings if finding["code"] == "camera-frozen"}
    assert frozen == {camera}


@pytest.mark.slow
def test_the_report_names_the_robot_and_counts_both_arms_phases(recorded, tmp_path):
    manipkit.report(recorded.path, tmp_path / "page.html", workers=1)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "bi_so_follower" in page
    assert "Phase shares" in page
