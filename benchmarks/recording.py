"""CPU per recorded 200-step episode, against gym-pusht with LeRobot's own writer.

Our side is the whole command, with its start-up and its planning. The peer is handed the actions,
and its imports are not counted.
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
from benchmarks.peers import picture_env

OUR_EPISODES, PEER_EPISODES = 100, 8


def peer_records(root, episodes, size, preset):
    env, vector = picture_env(size), {"dtype": "float32", "shape": (2,), "names": None}
    picture = {"dtype": "video", "shape": (size, size, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create(
        "local/peer",
        fps=10,
        features={"observation.image": picture, "observation.state": vector, "action": vector},
        root=root,
        rgb_encoder=RGBEncoderConfig(vcodec="h264", preset=preset),
        streaming_encoding=True,
        encoder_drop_on_full=False,
        encoder_threads=1,
    )
    for seed, actions in episodes:
        seen, _ = env.reset(seed=seed)
        for action in actions:
            state = seen["agent_pos"].astype(np.float32)
            dataset.add_frame(
                {
                    "observation.image": seen["pixels"],
                    "observation.state": state,
                    "action": action,
                    "task": "push",
                }
            )
            seen = env.step(action)[0]
        dataset.save_episode()
    dataset.finalize()


def psnr_db(root, episodes, size):
    """Of a dataset's first episodes, decoded to RGB, against gym-pusht's own pictures."""
    env, errors = picture_env(size), []
    with av.open(str(min(root.rglob("*.mp4")))) as video:
        decoded = video.decode(video=0)
        for seed, actions in episodes:
            seen, _ = env.reset(seed=seed)
            for action in actions:
                errors.append(np.mean((next(decoded).to_ndarray(format="rgb24") - seen["pixels"].astype("f4")) ** 2))
                seen = env.step(action)[0]
    return 10 * np.log10(255**2 / np.mean(errors))


def compare(folder, size):
    ours = folder / "ours"
    cost = run_manipkit("collect", "pusht", ours, "--episodes", OUR_EPISODES, "--size", size, "--until", "horizon")
    episodes = list(itertools.islice(recorded_actions(ours), PEER_EPISODES))
    our_cpu, our_kb = cost.cpu_s / OUR_EPISODES, bytes_in(ours, "*.mp4") / OUR_EPISODES / 1000
    print(f"{size} px, ours: {our_cpu * 1000:.0f} ms, {our_kb:.0f} kB, {psnr_db(ours, episodes[:2], size):.1f} dB")
    for preset in ("medium", "ultrafast"):
        root = folder / preset
        cpu = cpu_seconds(lambda: peer_records(root, episodes, size, preset)) / PEER_EPISODES  # noqa: B023
        kb = bytes_in(root, "*.mp4") / PEER_EPISODES / 1000
        print(
            f"  peer at {preset}: {cpu * 1000:.0f} ms, {kb:.0f} kB, {psnr_db(root, episodes[:2], size):.1f} dB. "
            f"We take {cpu / our_cpu:.1f}x less CPU, for {our_kb / kb:.2f}x the size."
        )


def main():
    av.logging.set_level(None)
    with tempfile.TemporaryDirectory() as folder:
        run_manipkit("collect", "pusht", Path(folder, "compile"), "--episodes", 1)
        for size in (96, 512):
            compare(Path(folder, str(size)), size)


if __name__ == "__main__":
    main()
