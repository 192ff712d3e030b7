import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.helpers import snapshot
from tests.validation.editor import CAMERA, STATE, Editor
from tests.viewer.driver import until

TRAP = "<img src=x onerror=\"document.title='ran'\"><b id=bold>日本 {{ 1 + 1 }}</b>"


def values(viewer, role):
    return [float(text) for text in viewer.page.locator(f"#{role}-values b").all_text_contents()]


@pytest.mark.slow
def test_scrubbing_moves_the_video_and_the_plots_together(view, lewm):
    viewer = view(lewm)
    viewer.type("Episode", 2)
    viewer.shows("facts", episode=2, frame="0 of 200")
    viewer.type("Frame", 40)
    viewer.shows("facts", frame="40 of 200")
    (row,) = pq.read_table(lewm / "data/lewm224", filters=[("index", "=", 440)]).to_pylist()
    assert values(viewer, "state") + values(viewer, "action") == pytest.approx(
        row["pos_agent"] + row["action_abs"], 1e-3
    )
    plot, cursor = (viewer.page.locator(f"#state-plot .{name}").bounding_box() for name in ("plot", "cursor"))
    assert (cursor["x"] - plot["x"]) / plot["width"] == pytest.approx(40 / 199, abs=0.01)

    def bearing_of_the_pusher():
        red, _, blue = np.moveaxis(viewer.scene(), 2, 0)
        down, right = (np.argwhere(blue > red + 100) - np.array(red.shape) / 2).sum(axis=0)
        return np.arctan2(down, right)

    until(lambda: abs(bearing_of_the_pusher() - np.arctan2(row["pos_agent"][1] - 256, row["pos_agent"][0] - 256)) < 0.1)
    narrative = pq.read_table(lewm / "meta/narratives.parquet")["text"][2].as_py()
    expect(viewer.page.locator("#story p")).to_have_text(narrative)
    expect(viewer.page.locator("#story li")).to_have_count(
        pq.read_table(lewm / "meta/episodes.parquet")["bouts"][2].as_py()
    )

    viewer.press("Play")
    until(lambda: int(viewer.read("facts")["frame"].split()[0]) > 45)
    viewer.press("Pause"), viewer.press("Next")
    viewer.shows("facts", episode=0, frame="0 of 200")
    viewer.press("Previous")
    viewer.shows("facts", episode=2, frame="0 of 200")


@pytest.mark.parametrize("layout", ["v3.0 in two files", "v2.1"])
def test_a_finding_leads_to_its_frame_and_text_stays_text(layout, view, tmp_path):
    editor = Editor(layout, tmp_path / "<b id=bold>")
    editor.use_images() if editor.v3 else editor.video_files[0].unlink()
    with editor.rows() as rows, editor.episodes() as episodes, editor.info() as info:
        rows[70]["action"][1] = float("nan")
        episodes[0]["tasks"], info["features"][STATE]["names"][0] = [TRAP], TRAP
    before, viewer = snapshot(editor.root), view(editor.root)
    assert (CAMERA in viewer.shows("facts", task=TRAP)) == (not editor.v3)
    expect(viewer.page.locator("#state-values")).to_contain_text(TRAP)
    expect(viewer.page.locator(".finding", has_text="task-mismatch")).to_contain_text("<b id=bold>")
    viewer.press("Go to episode 2, frame 8")
    assert CAMERA not in viewer.shows("facts", episode=2, frame="8 of 28")
    np.testing.assert_allclose(values(viewer, "action"), rows[70]["action"], 1e-3)
    assert (viewer.page.locator("#bold").count(), viewer.page.title() == "ran") == (0, False)
    viewer.interrupt()
    assert snapshot(editor.root) == before
