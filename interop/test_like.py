"""Data made like a recording of LeRobot's own writer, in LeRobot's own merge and trainer."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset

import manipkit
from tests.test_like import NAMES, readings

os.environ["SVT_LOG"] = "1"

CAMERAS = {"observation.images.up": (72, 96, 3), "observation.images.handeye": (64, 80, 3)}


def record(root, codec):
    """Record three episodes of an SO-101 at 20 fps, as `lerobot-record` would."""
    vector = {"dtype": "float32", "shape": (6,), "names": NAMES}
    features = {"action": vector, "observation.state": vector}
    for name, shape in CAMERAS.items():
        features[name] = {
            "dtype": "video" if codec else "image",
            "shape": shape,
            "names": ["height", "width", "channels"],
        }
    options = {"rgb_encoder": RGBEncoderConfig(vcodec=codec)} if codec else {"use_videos": False}
    dataset = LeRobotDataset.create("local/real", 20, features, root=root, robot_type="so101_follower", **options)
    for states in readings("normalized", episodes=3):
        for frame in range(len(states) - 1):
            images = {}
            for name, shape in CAMERAS.items():
                images[name] = np.full(shape, (90, 120, 60), np.uint8)
                images[name][20:40, frame : frame + 20] = 230
            dataset.add_frame(
                {"observation.state": states[frame], "action": states[frame + 1], "task": "Move.", **images}
            )
        dataset.save_episode()
    dataset.finalize()


def make_pair(folder, codec):
    record(folder / "real", codec)
    settings = {"pace": 1, "max_episode_steps": 30}
    recorded = manipkit.collect("pick-place", folder / "sim", episodes=2, like=folder / "real", settings=settings)
    assert not [note for note in recorded.notes if note.kind == "unmatched"]
    return [LeRobotDataset("local/set", root=folder / name) for name in ("real", "sim")]


def assert_holds(root, parts):
    merged = LeRobotDataset("local/both", root=root)
    expected = [part[index] for part in parts for index in range(len(part))]
    assert len(merged) == len(expected)
    for index, other in enumerate(expected):
        row = merged[index]
        assert row["task"] == other["task"]
        for name in ("action", "observation.state", *CAMERAS):
            assert torch.equal(row[name], other[name]), (name, index)


@pytest.mark.parametrize("codec", ["libsvtav1", "h264", "hevc", None])
def test_the_official_merge_and_ours_keep_every_row_and_picture(codec, tmp_path):
    parts = make_pair(tmp_path, codec)
    for name, ordered in {"real first": parts, "sim first": parts[::-1]}.items():
        merge_datasets(ordered, "local/both", tmp_path / name)
        assert_holds(tmp_path / name, ordered)
    assert manipkit.merge([part.root for part in parts], tmp_path / "ours")["ok"]
    assert_holds(tmp_path / "ours", parts)


def test_lerobot_trains_on_the_official_merge_and_on_ours(tmp_path):
    parts = make_pair(tmp_path, "libsvtav1")
    merge_datasets(parts, "local/both", tmp_path / "official")
    manipkit.merge([part.root for part in parts], tmp_path / "ours")
    for name in ("official", "ours"):
        options = f"""--dataset.repo_id=local/both --dataset.root={tmp_path / name} --output_dir={tmp_path / name}-run
            --policy.type=act --policy.device=cpu --policy.push_to_hub=false --policy.pretrained_backbone_weights=null
            --policy.dim_model=32 --policy.dim_feedforward=32 --policy.n_encoder_layers=1 --policy.use_vae=false
            --steps=2 --batch_size=2 --num_workers=0 --trackio.enable=false"""
        subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *options.split()], check=True)
        assert list(tmp_path.glob(f"{name}-run/checkpoints/*/pretrained_model/model.safetensors"))
