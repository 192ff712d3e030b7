import base64
import html.parser
import io
import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import manipkit
from manipkit.reports.acceptance import compare
from tests.helpers import LEWM_RECIPE, OFFICIAL, cli, decode, psnr, snapshot


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluation") / "eval.json"
    manipkit.eval("pusht", episodes=120, report=path)
    return path


def test_a_sample_of_the_same_set_up_is_accepted(dataset, evaluation, tmp_path):
    result = cli("report", dataset, "--out", tmp_path / "page.html", "--against", evaluation)
    assert (result.returncode, result.stdout[:8]) == (0, "Accepted")
    page = Page(tmp_path / "page.html")
    plots = {
        "Coverage over time",
        "Steps to solve",
        "Start poses",
        "Actions",
        "Speed",
        "Phase shares",
        "Release reasons",
    }
    assert plots <= {image["alt"] for image in page.images}
    assert all(text in page.text for text in ("Accepted", "Kolmogorov-Smirnov", "releases: goal_reached", "bouts"))
    assert all(image["src"].startswith("data:") for image in page.images)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}


def test_episodes_that_ran_to_the_horizon_are_judged_as_an_evaluation_would(tmp_path):
    manipkit.collect("pusht", tmp_path / "long", episodes=12, until="horizon", size=16)
    manipkit.collect("pusht", tmp_path / "short", episodes=12, size=16)
    result = manipkit.report(tmp_path / "long", tmp_path / "page.html", against=tmp_path / "short")
    assert len(result["comparisons"]) > 15
    assert {row["gap"] for row in result["comparisons"]} == {0}


def test_a_crippled_policy_is_rejected(evaluation, tmp_path):
    manipkit.collect("pusht", tmp_path / "chase", episodes=20, size=16, policy=lambda seen: seen[:, 2:4])
    result = cli("report", tmp_path / "chase", "--out", tmp_path / "page.html", "--against", evaluation)
    assert result.returncode == 1
    assert all(f"  {measure}:" in result.stdout for measure in ("solved", "final_coverage", "bouts"))
    assert "The set-ups differ in policy: " in result.stdout
    assert "start_x" not in result.stdout
    assert "Rejected" in Page(tmp_path / "page.html").text


def test_p_values_equal_those_of_counting_every_split():
    sample, reference = np.array([0, 1, 1, 2, 5, np.nan, np.nan]), np.array([0, 0, 0, 1, 1, 1, 2.0])
    pooled = np.nan_to_num(np.r_[sample, reference], nan=99)

    def gap(chosen):
        rest = np.delete(pooled, chosen)
        return max(abs((pooled[chosen] <= value).mean() - (rest <= value).mean()) for value in pooled)

    gaps = np.array([gap(list(chosen)) for chosen in itertools.combinations(range(14), 7)])
    (result,) = compare({"x": sample}, {"x": reference})
    assert result.gap == pytest.approx(gaps[0])
    assert result.p_value == pytest.approx((gaps >= gaps[0] - 1e-9).mean(), abs=0.01)


@pytest.mark.parametrize("sample", ["lerobot-v2.1", "lerobot-v3", "lerobot-v3-edited"])
def test_other_peoples_datasets_get_a_page(sample, tmp_path):
    assert manipkit.report(OFFICIAL / sample, tmp_path / "page.html")["ok"]
    page = Page(tmp_path / "page.html")
    assert {"Episode length", "Start states", "Actions", "Speed", "Frame 0"} <= {image["alt"] for image in page.images}
    assert "Push the block to the" in page.text


def test_strips_show_the_frames_that_they_name(lewm, tmp_path):
    manipkit.report(lewm, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    episode = int(page.text.split("Typical episodes")[1].split("Episode ")[1].split(",")[0])
    video = [
        np.asarray(Image.fromarray(rgb).reduce(2)) for _, rgb in decode(lewm / f"videos/episode_{episode:06d}.mp4")
    ]
    for image in [image for image in page.images if image["alt"].startswith("Frame")][:4]:
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(image["src"].split(",")[1]))))
        assert np.argmax([psnr(picture, frame) for frame in video[:80]]) == int(image["alt"].split()[1])
    assert "The T began" in page.text
    assert LEWM_RECIPE["seed"] in page.text


def test_a_datasets_text_stays_text(tmp_path):
    hostile = '"><script>alert(1)</script>$\\frac{$ \x1b 好'
    root = shutil.copytree(OFFICIAL / "lerobot-v2.1", tmp_path / "<b>set")
    info = json.loads((root / "meta/info.json").read_text())
    info["robot_type"], info["features"]["action"]["names"][0] = hostile, hostile
    (root / "meta/info.json").write_text(json.dumps(info))
    episodes = root / "meta/episodes.jsonl"
    episodes.write_text(episodes.read_text().replace("Push the block", json.dumps(hostile)[1:-1]))
    manipkit.report(root, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert page.text.count(hostile) == 5
    assert not {"script", "b"} & {tag for tag, _ in page.tags}


def test_wrong_calls_are_named_and_nothing_is_lost(dataset_copy, lewm, evaluation, tmp_path):
    before, page = snapshot(dataset_copy), tmp_path / "page.html"
    (tmp_path / "other.json").write_text('{"episodes": 3}')
    for arguments, against, message in [
        ((dataset_copy, dataset_copy / "meta/info.json"), None, "is not a report"),
        ((tmp_path / "none", page), None, "does not exist"),
        ((dataset_copy, page), tmp_path / "other.json", "task: Field required. Give a file that `manipkit eval"),
        ((OFFICIAL / "lerobot-v3", page), evaluation, "not a recording"),
        ((lewm, page), lewm, "3 episodes against 3 are too few"),
    ]:
        with pytest.raises(manipkit.UsageError, match=message):
            manipkit.report(*arguments, against=against)
    assert snapshot(dataset_copy) == before
    (dataset_copy / "data/chunk-000/file-001.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(manipkit.UsageError, match=r"no footer.*file-001\.parquet"):
        manipkit.report(dataset_copy, page)
    assert not page.exists()
