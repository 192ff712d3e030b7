"""The faults that spoil real recordings are found under their own codes, and sound robots of any kind are not."""

import json
import os
import re
import shutil

import numpy as np
import pytest

import manipkit
from benchmarks.camera_faults import CAMERA_FAULTS, repeat_pictures, rewrite, swap_cameras, videos_of
from benchmarks.row_faults import JOINTS, ROW_FAULTS, Rows, teleoperated
from manipkit.runtime.findings import index_ranges
from manipkit.validation.cameras import sampling
from tests.validation.editor import codes

ROW_CASES = [
    pytest.param(fault, strength, scope, id=f"{fault.code}, {strength}, {scope}")
    for fault in ROW_FAULTS
    for strength in fault.strengths
    for scope in fault.scopes
]
CAMERA_CASES = [
    pytest.param(fault, case, id=f"{fault.code}, {case}") for fault in CAMERA_FAULTS for case in fault.cases
]


def validate(root):
    return manipkit.validate(root, workers=1)


def finding_of(result, code):
    finding, *_ = (finding for finding in result["findings"] if finding["code"] == code)
    return finding


def as_text(episodes):
    return ",".join(index_ranges(episodes))


@pytest.mark.parametrize(("fault", "strength", "scope"), ROW_CASES)
def test_a_fault_in_the_rows_has_its_own_code_and_no_other(fault, strength, scope, tmp_path):
    rows = teleoperated(seed=1)
    joint = rows.working_joints()[0]
    faulty, episodes = fault.plant(rows, strength, scope, joint)
    result = validate(faulty.write(tmp_path))
    finding = finding_of(result, fault.code)
    assert set(codes(result)) <= {fault.code}
    assert finding["cost"]
    if fault.names_joint:
        assert rows.names[joint] in finding["dimensions"]
        assert rows.names[joint] in finding["message"]
    if scope != "all episodes":
        assert finding["episodes"] == as_text(episodes)


@pytest.mark.parametrize("seed", range(6))
def test_sound_teleoperation_has_no_finding_in_any_unit_or_at_any_rate(seed, tmp_path):
    rng = np.random.default_rng(seed)
    fps = int(rng.choice([10, 20, 30, 50]))
    rows = teleoperated(seed, episodes=int(rng.integers(2, 30)), frames=int(rng.uniform(8, 15) * fps), fps=fps)
    unit = rng.choice([1, np.pi / 180, 4096 / 360])
    assert validate(Rows(unit * rows.state, unit * rows.action, JOINTS, fps).write(tmp_path))["findings"] == []


def test_joints_are_paired_by_their_names_and_not_by_their_places(tmp_path):
    rows = teleoperated(seed=2)
    rows.action = rows.action[..., ::-1]
    info_path = rows.write(tmp_path) / "meta/info.json"
    assert codes(validate(tmp_path)) == ["joint-swapped"]
    info = json.loads(info_path.read_text())
    info["features"]["action"]["names"] = [name.replace(".pos", "_target") for name in reversed(JOINTS)]
    info_path.write_text(json.dumps(info))
    assert codes(validate(tmp_path)) == []


def test_a_load_that_comes_after_the_start_is_no_offset(tmp_path):
    rows = teleoperated(seed=3)
    rows.action[..., 1] += 12 * np.minimum(np.arange(300) / 60, 1)
    assert codes(validate(rows.write(tmp_path))) == []


@pytest.mark.parametrize("names", [None, ["x", "y", "heading"], ["x.vel", "y.vel", "theta.vel"]])
def test_a_robot_that_is_driven_by_velocities_has_no_warning(names, tmp_path):
    commands = np.random.default_rng(0).choice([-0.3, 0, 0.3], (10, 6, 3)).repeat(50, axis=1)
    places = commands.cumsum(axis=1) / 30
    state = np.roll(commands, 1, axis=1) if names and "vel" in names[0] else places
    assert codes(validate(Rows(state, commands, names, 30).write(tmp_path))) == []


def test_no_check_is_listed_as_made_without_its_files(filmed, tmp_path):
    root = shutil.copytree(filmed, tmp_path / "set", ignore=shutil.ignore_patterns("*.mp4", "episode_*.parquet"))
    result = validate(root)
    assert result["checked"] == ["files", "metadata", "episode ranges and order"]
    assert {finding["episodes"] for finding in result["findings"] if finding["code"] == "file-missing"} == {"0-5"}


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filmed")
    settings = {"distractors": 0}
    manipkit.collect("pick-object", folder / "recorded", episodes=6, size="96x72", settings=settings, workers=1)
    assert manipkit.convert(folder / "recorded", folder / "v2", to="v2.1", workers=1)["findings"] == []
    return folder / "v2"


@pytest.mark.parametrize(("fault", "case"), CAMERA_CASES)
def test_a_fault_in_the_videos_has_its_own_code_and_no_other(fault, case, filmed, tmp_path):
    root = shutil.copytree(filmed, tmp_path / "set")
    episodes = fault.plant_case(root, case)
    result = validate(root)
    finding = finding_of(result, fault.code)
    assert codes(result) == [fault.code]
    assert finding["episodes"] == as_text(episodes)
    assert finding["feature"] == "observation.images.front"
    if fault.code == "camera-repeats":
        rate = float(re.search(r"about ([\d.]+) new", finding["found"])[1])
        assert rate == pytest.approx(30 * case[0], rel=0.1)


@pytest.fixture(scope="module")
def many_filmed(filmed):
    assert manipkit.merge([filmed] * 11, filmed.with_name("many"), workers=1)["episodes"] == 66
    return filmed.with_name("many")


def change_last_camera(change):
    def plant(root, episodes, _):
        *_, last = videos_of(root).values()
        rewrite(last[episodes[0]], change)

    return plant


@pytest.mark.parametrize(
    ("code", "plant"),
    [
        ("camera-repeats", repeat_pictures),
        ("camera-swapped", swap_cameras),
        ("camera-black", change_last_camera(lambda images, _: [0 * image for image in images[:9]] + images[9:])),
        ("camera-frozen", change_last_camera(lambda images, _: images[:1] * len(images))),
    ],
)
def test_one_bad_episode_is_found_among_more_than_are_all_seen_closely(code, plant, many_filmed, tmp_path):
    root = shutil.copytree(many_filmed, tmp_path / "set", copy_function=os.link)
    plant(root, [41], 1 / 3)
    result = validate(root)
    assert result["episodes"] > sampling.MOST_EPISODES_ALL_SEEN_CLOSELY
    assert finding_of(result, code)["episodes"] == "41"


def test_fingers_that_are_told_to_let_go_as_the_episode_ends_are_not_stuck(tmp_path):
    rows = teleoperated(0)
    gripper = JOINTS.index("gripper.pos")
    held = np.median(rows.state[..., gripper])
    rows.state[3, -60:, gripper] = held
    rows.action[3, -60:, gripper] = held - 10
    rows.action[3, -2:, gripper] = held + 10
    assert "joint-constant" not in codes(validate(rows.write(tmp_path / "set")))
