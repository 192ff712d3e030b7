"""Trains a small ACT with LeRobot's own `lerobot-train`, on `pick-object` as `collect` records it, and evaluates it.

Arguments that this script does not know go to `lerobot-train`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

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


class ChunkPlayer:
    """Plays the first steps of each chunk that an ACT checkpoint predicts."""

    def __init__(self, folder):
        self.network = ACTPolicy.from_pretrained(folder)
        self.preprocess, self.postprocess = make_pre_post_processors(self.network.config, pretrained_path=str(folder))

    def reset(self):
        self.network.reset()

    def act(self, observations):
        batch = {name: torch.as_tensor(values) for name, values in observations.items()}
        for name in self.network.config.image_features:
            batch[name] = batch[name].permute(0, 3, 1, 2) / 255
        return self.postprocess(self.network.select_action(self.preprocess(batch))).float().numpy()


def task_settings(action_mode):
    return {"distractors": 0, "action_mode": action_mode, "camera_cfgs": CAMERAS}


def record(folder, episodes, action_mode, disturbance):
    settings = task_settings(action_mode) | {"style": "direct", "disturbance": disturbance}
    manipkit.collect(TASK, folder, episodes=episodes, settings=settings)


def train(dataset, folder, steps, more_arguments):
    options = {"dataset.repo_id": "local/pick", "dataset.root": dataset, "output_dir": folder, "steps": steps}
    arguments = [f"--{name}={value}" for name, value in (SMALL_ACT | options).items()]
    subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *arguments, *more_arguments], check=True)


def evaluate(run, action_mode):
    player = ChunkPlayer(run / "checkpoints/last/pretrained_model")
    settings = task_settings(action_mode) | {"obs_mode": "features"}
    return manipkit.eval(TASK, policy=player, episodes=EVALUATION_EPISODES, settings=settings)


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
    result = evaluate(options.folder / "run", options.action_mode)
    low, high = result["success_rate_interval"]
    print(f"{result['success_rate']:.1%} ({low:.1%} to {high:.1%}) after {minutes:.0f} minutes")


if __name__ == "__main__":
    main()
