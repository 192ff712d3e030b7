"""Uses manipkit where MuJoCo is missing or too old: python without_mujoco.py [MORE_ARM_TASKS...]

Tests run it in such an environment, from an empty folder. It needs nothing but manipkit's required dependencies.
"""

import contextlib
import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import manipkit
import manipkit.cli

SAMPLES = Path(__file__).parent / "samples"


def push_left(observations):
    return np.zeros(len(observations), int)


def command(*arguments):
    """Run a command in this process, and return its exit status."""
    sys.argv = ["manipkit", *map(str, arguments)]
    try:
        manipkit.cli.main()
    except SystemExit as stop:
        return stop.code


@contextlib.contextmanager
def refused(message='pip install ".[arm]"'):
    try:
        yield
    except manipkit.UsageError as error:
        refusal = str(error)
    else:
        refusal = "It was not refused."
    assert message in refusal, refusal


def check_what_works():
    exec("from manipkit import *", {})
    for arguments in [
        ["--version"],
        ["list"],
        ["collect", "pusht", "pusht", "--episodes=1", "--size=16"],
        ["validate", "pusht", "--replay"],
        ["export", "pusht", "exported", "--size=32"],
        ["report", "pusht", "--out=pusht.html"],
        ["review", "manipkit/PushT-v0"],
        ["review", "CartPole-v1"],
        ["validate", SAMPLES / "v1-push-puck"],
        ["report", SAMPLES / "v1-whole-push-puck", "--out=puck.html"],
        ["repair", SAMPLES / "v1-push-puck", "repaired"],
        ["convert", SAMPLES / "v1-push-puck", "converted", "--to", "v2.1"],
    ]:
        assert command(*arguments) == 0, arguments
    assert manipkit.eval("CartPole-v1", policy=push_left, episodes=1)["episodes"] == 1
    assert "mujoco-core" in json.loads(Path("pusht/meta/manipkit.json").read_text())["versions"]
    with refused("is not an arm env"):
        manipkit.expert_for(gym.make("manipkit/PushT-v0"))


def check_what_is_refused(tasks):
    for task in tasks:
        with refused():
            manipkit.eval(task)
        with refused():
            manipkit.collect(task, "refused", policy=push_left)
    for make in (gym.make, gym.make_vec, manipkit.review):
        with refused():
            make("manipkit/LiftBottle-v0")
    with refused():
        manipkit.load_policy("teacher")
    with refused():
        manipkit.export(SAMPLES / "v1-push-puck", "refused")
    with refused():
        manipkit.validate(SAMPLES / "v1-push-puck", replay=True)
    if "Renderer" not in dir(manipkit):  # It works with MuJoCo 3.
        with refused():
            manipkit.Renderer(None)
    assert command("eval", "open-cabinet") == 2
    assert not Path("refused").exists()


if __name__ == "__main__":
    check_what_is_refused(["push-puck", *sys.argv[1:]])
    check_what_works()
