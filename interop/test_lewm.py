import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import stable_worldmodel
from PIL import Image

import manipkit


@pytest.fixture(scope="module")
def lewm(tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded") / "lewm"
    manipkit.collect("pusht", root, episodes=3, format="lewm", settings={"contact_friction": 0.5})
    return root


@pytest.mark.parametrize(("config", "side"), [("lewm224", 224), ("native512", 512)])
def test_datasets_decodes_the_images(lewm, config, side):
    frames = datasets.load_dataset(str(lewm), config, split="train")
    row = frames[250]
    assert (len(frames), row["episode_index"], row["frame_index"], len(row["state"])) == (600, 1, 50, 7)
    assert isinstance(row["pixels"], Image.Image)
    assert (row["pixels"].size, row["pixels"].mode) == ((side, side), "RGB")
    assert row["pixels"].getpixel(tuple(round(value * side / 512) for value in row["pos_agent"])) == (78, 126, 255)


def test_stable_worldmodel_opens_the_folder_with_its_stock_keys(lewm, tmp_path):
    keys = ["pixels", "action", "proprio", "state"]
    clips = stable_worldmodel.data.load_dataset(
        str(lewm), cache_dir=str(tmp_path), num_steps=4, frameskip=5, keys_to_load=keys, keys_to_cache=keys[1:]
    )
    clip, rows = clips[len(clips) - 1], pq.read_table(lewm / "data/lewm224").slice(580).to_pydict()
    assert (len(clips), clip["pixels"].shape, clip["action"].shape) == (3 * 181, (4, 3, 224, 224), (4, 10))
    assert np.array_equal(clip["state"], rows["state"][::5])
    assert np.array_equal(clip["action"].reshape(20, 2), rows["action"])
    assert set(stable_worldmodel.data.load_dataset(str(lewm), cache_dir=str(tmp_path)).column_names) == {
        *keys,
        "episode_idx",
        "step_idx",
    }
