"""CPU per episode of the lewm layout, against the plain way: gym-pusht, x264's defaults, Pillow and cv2.

Our side is the whole command. The plain way is handed the actions, and writes only the pictures:
no other column, table or goal. With `--full`, it then records the 3,000-episode dataset.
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
from benchmarks.peers import picture_env, reset_peer

OUR_EPISODES, PLAIN_EPISODES = 100, 5
RECIPE = ("--format", "lewm", "--set", "contact_friction=0.5", "--seed", "pusht-wall05-contact2")


def png(picture):
    Image.fromarray(picture).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def record_plainly(folder, seed, actions):
    env = picture_env(512)
    large = [reset_peer(env, seed, 0.5)[0]["pixels"], *(env.step(action)[0]["pixels"] for action in actions)]
    with av.open(str(folder / "episode.mp4"), "w") as video:
        stream = video.add_stream("libx264", rate=10, width=512, height=512, pix_fmt="yuv420p")
        for picture in large:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        video.mux(stream.encode())
    small = [cv2.resize(picture, (224, 224), interpolation=cv2.INTER_AREA) for picture in large[:-1]]
    for name, pictures in (("large", large[:-1]), ("small", small)):
        pq.write_table(pa.table({"pixels": list(map(png, pictures))}), folder / f"{name}.parquet")
    with h5py.File(folder / "pusht.h5", "w") as h5:
        h5.create_dataset("pixels", data=np.array(small), chunks=(1, 224, 224, 3), compression="gzip")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run_manipkit("collect", "pusht", folder / "compile", *RECIPE, "--episodes", 1)
        ours = run_manipkit("collect", "pusht", folder / "ours", *RECIPE, "--episodes", OUR_EPISODES)
        seeds = pq.read_table(folder / "ours/meta/episodes.parquet")["seed"].to_pylist()[:PLAIN_EPISODES]
        actions = pq.read_table(folder / "ours/data/lewm224", columns=["action_abs"])["action_abs"].to_pylist()
        episodes = zip(seeds, np.reshape(actions, (-1, 200, 2)), strict=False)
        plain = cpu_seconds(lambda: [record_plainly(folder, *episode) for episode in episodes]) / PLAIN_EPISODES
        mine = ours.cpu_s / OUR_EPISODES
        print(f"{mine * 1000:.0f} ms an episode against {plain * 1000:.0f} ms, {plain / mine:.1f}x less CPU")

        if "--full" in sys.argv:
            full = run_manipkit("collect", "pusht", folder / "full", *RECIPE, "--episodes", 3000)
            solved = np.mean(pq.read_table(folder / "full/meta/episodes.parquet")["solved"])
            print(
                f"3,000 episodes: {full.wall_s / 60:.1f} min, {bytes_in(folder / 'full') / 1e9:.2f} GB, "
                f"{full.peak_mb:.0f} MB at the peak ({ours.peak_mb:.0f} MB for 100), {solved:.2%} solved"
            )


if __name__ == "__main__":
    main()
