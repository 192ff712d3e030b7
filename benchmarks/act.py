"""Trains a small ACT with LeRobot's own `lerobot-train`, on `pick-object` as `collect` records it, and evaluates it.

Arguments that this script does not know go to `lerobot-train`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import manipkit

TASK = "pick-object"
EVALUATION_EPISODES = 200
CAMERAS = {"width": 96, "height": 72, "wrist": {"width": 64, "height": 48}}
SMALL_ACT = {
    "policy.type": "act",
    "policy.dim_model": 256,
    "policy.dim_feedforward": 512,
    "policy.n_encoder_layers": 2,
    "policy.dropout": 0,
    "policy.use_vae": "false",
    "policy.chunk_size": 16,
    "policy.n_action_steps": 8,
    "batch_size": 32,
    "num_workers": 0,
    "accelerator.mixed_precision": "bf16",
    # ACT's preset is a constant 1e-5, which is meant for far longer runs.
    "use_policy_training_preset": "false",
    "optimizer.type": "adamw",
    "optimizer.lr": 3e-4,
    "optimizer.fused": "true",
    "optimizer.grad_clip_norm": 1,
    "scheduler.type": "cosine_annealing_with_warmup",
    "scheduler.num_warmup_steps": 300,
    "policy.push_to_hub": "false",
    "trackio.enable": "false",
}


def record(folder, episodes, action_mode, disturbance):
    settings = {"distractors": 0, "camera_cfgs": CAMERAS, "style": "direct"}
    settings |= {"action_mode": action_mode, "disturbance": disturbance}
    manipkit.collect(TASK, folder, episodes=episodes, settings=settings)


def train(dataset, folder, steps, more_arguments):
    options = {"dataset.repo_id": "local/pick", "dataset.root": dataset, "output_dir": folder, "steps": steps}
    arguments = [f"--{name}={value}" for name, value in (SMALL_ACT | options).items()]
    subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *arguments, *more_arguments], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=2400)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--action-mode", default="ee_delta")
    parser.add_argument("--disturbance", type=float, default=1)
    options, more_arguments = parser.parse_known_args()

    started = time.monotonic()
    record(options.folder / "dataset", options.episodes, options.action_mode, options.disturbance)
    train(options.folder / "dataset", options.folder / "run", options.steps, more_arguments)
    minutes = (time.monotonic() - started) / 60
    result = manipkit.eval(TASK, policy=options.folder / "run", episodes=EVALUATION_EPISODES)
    low, high = result["success_rate_interval"]
    print(f"{result['success_rate']:.1%} ({low:.1%} to {high:.1%}) after {minutes:.0f} minutes")


if __name__ == "__main__":
    main()
