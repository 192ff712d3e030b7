"""Measures the CPU time of an episode in the lewm layout, against gym-pusht with x264's defaults, Pillow and cv2.

Our time is that of the whole command. The baseline is handed the actions, and writes only the images: no other column,
table or goal. With `--full`, the benchmark then records the dataset of 3,000 episodes.
"""

import io
import sys
import tempfile
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.measure import bytes_in, cpu_seconds, run_manipkit
from benchmarks.peers import make_image_peer, reset_peer

OUR_EPISODES = 100
BASELINE_EPISODES = 5
FULL_EPISODES = 3000
EPISODE_STEPS = 200
FRICTION = 0.5
RECIPE = ("--format", "lewm", "--set", f"contact_friction={FRICTION}", "--seed", "pusht-wall05-contact2")


def collect(root, episodes):
    """Record a dataset with `manipkit collect`, and give the command's `Cost`."""
    return run_manipkit("collect", "pusht", root, *RECIPE, "--episodes", episodes)


def record_baseline(folder, seeds, episode_actions):
    """Play episodes in gym-pusht, and write their images as the layout does: a video, two PNG tables and HDF5."""
    for seed, actions in zip(seeds, episode_actions, strict=True):
        images = _play(seed, actions)
        _write_video(folder / "episode.mp4", images)

        # The video also shows the last state, which has no row in the tables.
        large_images = images[:-1]
        small_images = [cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA) for image in large_images]
        _write_png_table(folder / "large.parquet", large_images)
        _write_png_table(folder / "small.parquet", small_images)
        with h5py.File(folder / "pusht.h5", "w") as h5:
            h5.create_dataset("pixels", data=np.array(small_images), chunks=(1, 224, 224, 3), compression="gzip")


def _play(seed, actions):
    env = make_image_peer(512)
    observation, _ = reset_peer(env, seed, FRICTION)
    images = [observation["pixels"]]
    for action in actions:
        observation, *_ = env.step(action)
        images.append(observation["pixels"])
    return images


def _write_video(path, images):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", rate=10, width=512, height=512, pix_fmt="yuv420p")
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())


def _write_png_table(path, images):
    cells = []
    for image in images:
        buffer = io.BytesIO()
        Image.fromarray(image).save(buffer, "PNG")
        cells.append(buffer.getvalue())
    pq.write_table(pa.table({"pixels": cells}), path)


def _first_episodes(root, count):
    """Read the seeds, and the (episodes, steps, 2) actions, of a dataset's first episodes."""
    seeds = pq.read_table(root / "meta/episodes.parquet")["seed"].to_pylist()
    actions = pq.read_table(root / "data/lewm224", columns=["action_abs"])["action_abs"].to_pylist()
    return seeds[:count], np.reshape(actions, (-1, EPISODE_STEPS, 2))[:count]


def main():
    """Print the comparison, and with `--full` the cost of the whole dataset."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        collect(folder / "compile", 1)
        ours = collect(folder / "ours", OUR_EPISODES)
        our_s = ours.cpu_s / OUR_EPISODES

        seeds, actions = _first_episodes(folder / "ours", BASELINE_EPISODES)
        baseline_s = cpu_seconds(record_baseline, folder, seeds, actions) / BASELINE_EPISODES
        print(
            f"{our_s * 1000:.0f} ms an episode against {baseline_s * 1000:.0f} ms, {baseline_s / our_s:.1f}x less CPU"
        )

        if "--full" in sys.argv:
            full = collect(folder / "full", FULL_EPISODES)
            solved_share = np.mean(pq.read_table(folder / "full/meta/episodes.parquet")["solved"])
            print(
                f"{FULL_EPISODES:,} episodes: {full.wall_s / 60:.1f} min, {bytes_in(folder / 'full') / 1e9:.2f} GB, "
                f"{full.peak_mb:.0f} MB at the peak ({ours.peak_mb:.0f} MB for {OUR_EPISODES}), "
                f"{solved_share:.2%} solved"
            )


if __name__ == "__main__":
    main()
