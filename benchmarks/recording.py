"""Measures the CPU time of a recorded 200-step episode, against gym-pusht with LeRobot's own writer.

Our time is that of the whole command, with its start-up and its planning. The peer is handed the actions, and its
imports are not counted.
"""

import itertools
import tempfile
from pathlib import Path

import av
import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from benchmarks.expert import recorded_actions
from benchmarks.measure import bytes_in, cpu_seconds, run_manipkit
from benchmarks.peers import make_image_peer

OUR_EPISODES = 100
PEER_EPISODES = 8
PSNR_EPISODES = 2


def record_with_peer(root, episodes, size, preset):
    """Play episodes in gym-pusht, and record them with LeRobot's streaming H.264 writer.

    Args:
        root: The folder of the new dataset.
        episodes: The seed and the actions of each episode.
        size: The width and height of the images, in pixels.
        preset: The x264 preset.
    """
    env = make_image_peer(size)
    vector = {"dtype": "float32", "shape": (2,), "names": None}
    image = {"dtype": "video", "shape": (size, size, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create(
        "local/peer",
        fps=10,
        features={"observation.image": image, "observation.state": vector, "action": vector},
        root=root,
        rgb_encoder=RGBEncoderConfig(vcodec="h264", preset=preset),
        streaming_encoding=True,
        encoder_drop_on_full=False,
        encoder_threads=1,
    )
    for seed, actions in episodes:
        observation, _ = env.reset(seed=seed)
        for action in actions:
            frame = {
                "observation.image": observation["pixels"],
                "observation.state": observation["agent_pos"].astype(np.float32),
                "action": action,
                "task": "push",
            }
            dataset.add_frame(frame)
            observation, *_ = env.step(action)
        dataset.save_episode()
    dataset.finalize()


def psnr_db(root, episodes, size):
    """Give the PSNR of a dataset's first episodes, decoded to RGB, against gym-pusht's own images."""
    env = make_image_peer(size)
    first_video = min(root.rglob("*.mp4"))
    squared_errors = []
    with av.open(str(first_video)) as video:
        frames = video.decode(video=0)
        for seed, actions in episodes[:PSNR_EPISODES]:
            observation, _ = env.reset(seed=seed)
            for action in actions:
                decoded = next(frames).to_ndarray(format="rgb24")
                squared_errors.append(np.mean((decoded - observation["pixels"].astype(np.float32)) ** 2))
                observation, *_ = env.step(action)
    return 10 * np.log10(255**2 / np.mean(squared_errors))


def compare(folder, size):
    """Print an episode's CPU time, video size and PSNR, for us and then for the peer at two presets."""
    our_root = folder / "ours"
    cost = run_manipkit("collect", "pusht", our_root, "--episodes", OUR_EPISODES, "--size", size, "--until", "horizon")
    episodes = list(itertools.islice(recorded_actions(our_root), PEER_EPISODES))
    our_s = cost.cpu_s / OUR_EPISODES
    our_kb = bytes_in(our_root, "*.mp4") / OUR_EPISODES / 1000
    print(f"{size} px, ours: {our_s * 1000:.0f} ms, {our_kb:.0f} kB, {psnr_db(our_root, episodes, size):.1f} dB")

    for preset in ("medium", "ultrafast"):
        peer_root = folder / preset
        peer_s = cpu_seconds(record_with_peer, peer_root, episodes, size, preset) / PEER_EPISODES
        peer_kb = bytes_in(peer_root, "*.mp4") / PEER_EPISODES / 1000
        peer_db = psnr_db(peer_root, episodes, size)
        print(
            f"  peer at {preset}: {peer_s * 1000:.0f} ms, {peer_kb:.0f} kB, {peer_db:.1f} dB. "
            f"We take {peer_s / our_s:.1f}x less CPU, for {our_kb / peer_kb:.2f}x the size."
        )


def main():
    """Compile the kernels with one episode, and then compare at two image sizes."""
    av.logging.set_level(None)
    with tempfile.TemporaryDirectory() as folder:
        run_manipkit("collect", "pusht", Path(folder, "compile"), "--episodes", 1)
        for size in (96, 512):
            compare(Path(folder, str(size)), size)


if __name__ == "__main__":
    main()
