"""Measures `select`, `merge` and `convert` against LeRobot's own tools, on two 640 x 480 cameras in AV1.

Each time is that of a whole command. Ours also validate what they read and what they write.
"""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

import manipkit
from benchmarks.measure import bytes_in, run, run_manipkit

EPISODES = 50
DISTINCT_EPISODES = 2
DELETED = [3, 17, 41]
LEROBOTS_ENCODING = {"g": "2", "crf": "30", "preset": "12"}
EDIT = (sys.executable, "-m", "lerobot.scripts.lerobot_edit_dataset")
CONVERT = (sys.executable, "-m", "lerobot.scripts.convert_dataset_v21_to_v30", "--push-to-hub", "false")


def encode_as_lerobot_does(path):
    """Replace a video with one in AV1."""
    source = path.rename(path.with_suffix(".source"))
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream("libsvtav1", 30, LEROBOTS_ENCODING, width=640, height=480)
        for number, frame in enumerate(old.decode(video=0)):
            frame.pts = number
            frame.time_base = 1 / stream.codec_context.framerate
            frame.pict_type = av.video.frame.PictureType.NONE
            new.mux(stream.encode(frame))
        new.mux(stream.encode())
    source.unlink()


def write_v2_dataset(folder, task):
    """Repeat a few recorded episodes, since encoding fifty would take far longer than what is measured."""
    manipkit.collect(task, folder / "recorded", episodes=DISTINCT_EPISODES)
    manipkit.convert(folder / "recorded", folder / "few", to="v2.1")
    with ThreadPoolExecutor(1) as thread:  # Under root, the encoder raises the priority of its thread.
        list(thread.map(encode_as_lerobot_does, sorted(folder.glob("few/videos/**/*.mp4"))))
    manipkit.merge([folder / "few"] * (EPISODES // DISTINCT_EPISODES), folder / "v2")
    return folder / "v2"


def our_costs(folder, v2, v3):
    """Run each of our tools, and give its `Cost`."""
    commands = {
        "select": ("select", v3, folder / "out", "--drop", ",".join(map(str, DELETED))),
        "merge": ("merge", v3, v3, "--out", folder / "out"),
        "convert --to v3.0": ("convert", v2, folder / "out", "--to", "v3.0"),
        "convert --to v2.1": ("convert", v3, folder / "out", "--to", "v2.1"),
    }
    costs = {}
    for name, command in commands.items():
        costs[name] = run_manipkit(*command)
        shutil.rmtree(folder / "out")
    return costs


def their_costs(folder, v2, v3):
    """Run each of LeRobot's tools, and give its `Cost`. The converter writes the dataset `v3`."""
    shutil.copytree(v2, v3)
    costs = {"convert --to v3.0": run(*CONVERT, "--repo-id", "local/set", "--root", v3)}
    merge = ("--operation.type", "merge", "--operation.repo_ids", "['a', 'b']", "--operation.roots", [str(v3)] * 2)
    costs["merge"] = run(*EDIT, "--new_repo_id", "local/new", "--new_root", folder / "merged", *merge)
    delete = ("--repo_id", "local/set", "--root", v3, "--operation.type", "delete_episodes")
    new = ("--new_repo_id", "local/new", "--new_root", folder / "deleted")
    costs["select"] = run(*EDIT, *delete, "--operation.episode_indices", DELETED, *new)
    return costs


def main():
    """Print a row for each tool, with our peak memory at this size and at ten times it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="pick-object")
    options = parser.parse_args()
    os.environ["SVT_LOG"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        v2 = write_v2_dataset(folder, options.task)
        v3 = folder / "v3"
        theirs = their_costs(folder, v2, v3)
        ours = our_costs(folder, v2, v3)
        for version in (v2, v3):
            manipkit.merge([version] * 10, folder / f"large-{version.name}")
        large = our_costs(folder, folder / "large-v2", folder / "large-v3")
        print(f"{manipkit.validate(v3)['frames']:,} frames, {bytes_in(v3) / 1e6:.0f} MB")

    print("| Command | manipkit | LeRobot | Ratio | Our peak memory | At ten times the size |\n" + "|---" * 6 + "|")
    for name, cost in ours.items():
        peer = f"{theirs[name].cpu_s:.1f} s | {theirs[name].cpu_s / cost.cpu_s:.1f}x" if name in theirs else " | "
        scaled = f"{large[name].cpu_s:.1f} s, {large[name].peak_mb:.0f} MB"
        print(f"| `{name}` | {cost.cpu_s:.1f} s | {peer} | {cost.peak_mb:.0f} MB | {scaled} |")


if __name__ == "__main__":
    main()
