"""Env steps of an arm task per CPU-second, against bare `Batch.step` on the same model and motion."""

import os
import statistics
import sys
import time

import gymnasium as gym
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch

import manipkit

WORLDS, STEPS, ROUNDS, PROCESSES = 256, 40, 7, 16


def timed(work):
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - cpu, time.perf_counter() - wall


def step_through(envs, all_actions):
    for actions in all_actions:
        envs.step(actions)


def make(env_id, threads, **settings):
    os.environ["MANIPKIT_THREADS"] = str(threads)
    return gym.make_vec(env_id, WORLDS, **settings)


class Motion:
    """The expert's first steps, as actions for an env and as controls for a bare batch."""

    def __init__(self, envs):
        self.envs, physics, expert = envs, envs.world.sim.physics, manipkit.expert_for(envs)
        envs.reset(seed=0)
        self.actions, self.states = [], []
        for _ in range(STEPS):
            self.actions.append(expert())
            before = physics.batch.state.copy()
            envs.step(self.actions[-1])
            self.states.append((before, physics.ctrl.copy()))
        self.bare = Batch(envs.task.rig.model, WORLDS, nthread=1)
        for name in MODEL_FIELDS:
            if (values := physics.batch.expanded(name)) is not None:
                self.bare.expand(name)[:] = values

    def on_env(self, envs):
        envs.reset(seed=0)
        return timed(lambda: step_through(envs, self.actions))

    def on_batch(self):
        seconds = 0
        for state, controls in self.states:
            self.bare.state[:], self.bare.ctrl = state, controls
            seconds += timed(lambda: self.bare.step(nstep=self.envs.task.settings.frame_skip))[0]
        return seconds


def wall_rate(envs, worlds):
    actions = np.zeros(envs.action_space.shape, np.float32)
    envs.reset(seed=0)
    rate = worlds * 150 / timed(lambda: step_through(envs, [actions] * 150))[1]
    envs.close()
    return rate


def main(env_id="manipkit/PushPuck-v0"):
    one, two = make(env_id, 1), make(env_id, 2)
    motion = Motion(one)
    rounds = [(motion.on_batch(), *motion.on_env(one), motion.on_env(two)[1]) for _ in range(ROUNDS)]
    bare, ours = (WORLDS * STEPS / statistics.median(each[column] for each in rounds) for column in (0, 1))
    share, gain = (statistics.median(each[a] / each[b] for each in rounds) for a, b in ((0, 1), (2, 3)))
    print(f"{WORLDS} worlds: {ours:,.0f} steps per CPU-second, {share:.0%} of bare Batch.step's {bare:,.0f}")
    print(f"Two threads against one: {gain:.2f}x")

    spawned = gym.make_vec(f"manipkit:{env_id}", PROCESSES, "async", vector_kwargs={"context": "spawn"})
    for name, envs, worlds in (
        ("One env", gym.make(env_id), 1),
        (f"AsyncVectorEnv, {PROCESSES} spawned processes", spawned, PROCESSES),
        (f"Native, {PROCESSES} worlds", gym.make_vec(env_id, PROCESSES), PROCESSES),
        (f"Native, {WORLDS} worlds", two, WORLDS),
    ):
        print(f"{name}: {wall_rate(envs, worlds):,.0f} steps a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
