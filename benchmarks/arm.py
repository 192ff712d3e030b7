"""Measures an arm task's env steps per CPU-second, against a bare `Batch.step` on the same model and motion."""

import os
import statistics
import sys

import gymnasium as gym
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch

import manipkit
from benchmarks.measure import timed

WORLDS = 256
STEPS = 40
STEPS_AT_REST = 150
ROUNDS = 7
PROCESSES = 16


def step_through(envs, action_sequence):
    """Step an env once for each entry of a sequence of actions."""
    for actions in action_sequence:
        envs.step(actions)


def make_envs(env_id, threads, **settings):
    """Make a vector env of `WORLDS` worlds that steps on this many threads."""
    os.environ["MANIPKIT_THREADS"] = str(threads)
    return gym.make_vec(env_id, WORLDS, **settings)


class ExpertMotion:
    """The expert's first steps, recorded so that both an env and a bare MuJoCo batch can repeat them."""

    def __init__(self, envs):
        """Play the expert in a vector env, and copy each world's model into a bare batch."""
        physics = envs.world.sim.physics
        expert = manipkit.expert_for(envs)
        envs.reset(seed=0)

        self._actions = []
        self._states = []
        self._controls = []
        for _ in range(STEPS):
            actions = expert()
            self._actions.append(actions)
            self._states.append(physics.batch.state.copy())
            envs.step(actions)
            self._controls.append(physics.ctrl.copy())

        self._frame_skip = envs.task.settings.frame_skip
        self._batch = Batch(envs.task.dynamics.workcell.model, WORLDS, nthread=1)
        for field in MODEL_FIELDS:
            per_world_values = physics.batch.expanded(field)
            if per_world_values is not None:
                self._batch.expand(field)[:] = per_world_values

    def time_on_env(self, envs):
        """Repeat the actions in a vector env of the same task, and give the `Duration` of its steps."""
        envs.reset(seed=0)
        return timed(step_through, envs, self._actions)

    def cpu_seconds_on_batch(self):
        """Repeat the physics alone, and give the CPU-seconds that `Batch.step` took."""
        seconds = 0
        for state, controls in zip(self._states, self._controls, strict=True):
            self._batch.state[:] = state
            self._batch.ctrl = controls
            seconds += timed(self._batch.step, nstep=self._frame_skip).cpu_s
        return seconds


def rate_at_rest(envs):
    """Give a single or vector env's steps in a second of wall time, under zero actions. This closes the env."""
    worlds = getattr(envs, "num_envs", 1)
    actions = np.zeros(envs.action_space.shape, np.float32)
    envs.reset(seed=0)
    duration = timed(step_through, envs, [actions] * STEPS_AT_REST)
    envs.close()
    return worlds * STEPS_AT_REST / duration.wall_s


def compare_with_bare_batch(one_thread, two_threads):
    """Print what the env costs beyond its physics, and what a second thread gains."""
    motion = ExpertMotion(one_thread)
    bare_seconds = []
    env_seconds = []
    thread_gains = []
    for _ in range(ROUNDS):
        bare_seconds.append(motion.cpu_seconds_on_batch())
        on_one_thread = motion.time_on_env(one_thread)
        on_two_threads = motion.time_on_env(two_threads)
        env_seconds.append(on_one_thread.cpu_s)
        thread_gains.append(on_one_thread.wall_s / on_two_threads.wall_s)

    bare_rate = WORLDS * STEPS / statistics.median(bare_seconds)
    env_rate = WORLDS * STEPS / statistics.median(env_seconds)
    share = np.median(np.divide(bare_seconds, env_seconds))
    print(f"{WORLDS} worlds: {env_rate:,.0f} steps per CPU-second, {share:.0%} of bare Batch.step's {bare_rate:,.0f}")
    print(f"Two threads against one: {statistics.median(thread_gains):.2f}x")


def main(env_id="manipkit/PushPuck-v0"):
    """Compare the env with bare physics, and then compare the ways to run many worlds."""
    one_thread = make_envs(env_id, threads=1)
    two_threads = make_envs(env_id, threads=2)
    compare_with_bare_batch(one_thread, two_threads)

    spawned = gym.make_vec(f"manipkit:{env_id}", PROCESSES, "async", vector_kwargs={"context": "spawn"})
    cases = {
        "One env": gym.make(env_id),
        f"AsyncVectorEnv, {PROCESSES} spawned processes": spawned,
        f"Native, {PROCESSES} worlds": gym.make_vec(env_id, PROCESSES),
        f"Native, {WORLDS} worlds": two_threads,
    }
    for name, envs in cases.items():
        print(f"{name}: {rate_at_rest(envs):,.0f} steps a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
