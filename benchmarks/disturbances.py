"""Measures, for each arm task, whether demonstrations with disturbances make a better clone than calm ones.

The same seeds are played with `disturbance` at 0 and at 1, and the second stage of a camera policy is cloned from each.
It acts on the simulator's true labels, in place of a perception stage's estimates. That takes a minute and not an hour.
"""

import argparse

import numpy as np
import torch

from manipkit.evaluation.statistics import Pairs
from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.policy import processor_for
from manipkit.policies.learned.processor import ESTIMATES, VECTOR
from manipkit.policies.learned.threads import one_torch_thread
from manipkit.runtime.seeding import training_seeds
from manipkit.storage.summary import is_solved
from manipkit.tasks import catalog
from manipkit.tasks.selection import task_names
from manipkit.training.imitation import ADAM_BETAS, chunk_loss
from manipkit.training.object_labels import object_labellers
from manipkit.training.replay_buffer import ACTION_TARGET, action_chunks, concatenate_rows, history_before
from manipkit.training.supervised import SupervisedLearner
from manipkit.world.rollout import rollout

ARCHITECTURE = Architecture(hidden=(256, 256, 256), chunk=8, execute=3)
BATCH = 256
PATIENCE = 1.5  # A clone that takes this many times as long as the median demonstration is stuck.


class OnLabels(NetworkPolicy):
    """Acts on the robot's own state and the true labels."""

    def __init__(self, actor, processor, labeller):
        super().__init__(actor, processor)
        self._labeller = labeller

    def see(self, observer, state):
        return observer.observe(state) | {ESTIMATES: self._labeller.estimates(state)}


class Cloning(SupervisedLearner):
    """Fits an actor to some rows, in one round."""

    def __init__(self, actor, rows, updates):
        super().__init__({"actor": actor}, updates, rounds=1, batch_size=BATCH)
        self.optimizer = torch.optim.AdamW(actor.parameters(), betas=ADAM_BETAS, fused=True)
        actor.normalizer.update(torch.as_tensor(rows[VECTOR]))
        self._rows = rows

    def sample(self, batch_size, rng):
        indices = rng.integers(len(self._rows[VECTOR]), size=batch_size)
        return {name: values[indices] for name, values in self._rows.items()}

    def loss(self, batch):
        actor = self.modules["actor"]
        return chunk_loss(actor.predict(*actor.encode(batch)), batch[ACTION_TARGET])


def rows_of(episode, task, processor, labeller):
    states = episode.states[:-1]
    executed = task.dynamics.clip(task.dynamics.command(states, episode.actions))
    chunks = action_chunks(episode.actions, ARCHITECTURE.chunk, (executed != episode.actions).any(axis=1))
    leaves = task.observer.observe(states) | {ESTIMATES: labeller.estimates(states)}
    history = history_before(processor, leaves, executed)
    rows = {VECTOR: processor.vector(leaves, history), ACTION_TARGET: processor.encode(leaves, history, chunks)}
    return {name: values.astype(np.float32) for name, values in rows.items()}


def clone(entry, settings, disturbance, options):
    """Give the solved demonstrations' lengths, and the policy that is cloned from them."""
    task = catalog.make_task(entry.env_id, settings | {"disturbance": disturbance})
    rng = np.random.default_rng(options.seed)
    seeds = training_seeds(rng, options.episodes)
    episodes = rollout(task, catalog.make_expert(entry, task, ""), seeds, task.horizon, "solved")
    episodes = [episode for episode in episodes if is_solved(task, episode)]

    processor = processor_for(entry, task)
    (labeller,) = object_labellers([task], [])
    rows = concatenate_rows([rows_of(episode, task, processor, labeller) for episode in episodes])
    torch.manual_seed(options.seed)
    actor = Actor(ARCHITECTURE, {VECTOR: rows[VECTOR].shape[1:]}, processor.action_size)
    Cloning(actor, rows, options.updates).learn(0, rng)
    return [len(episode) for episode in episodes], OnLabels(actor, processor, labeller)


def measure(name, options):
    entry = catalog.find(name)
    settings = {"obs_mode": "features", "cameras": [], "subtasks": False, "object_poses": True}
    settings |= {"style": options.style} if options.style else {}
    (calm_lengths, calm), (pushed_lengths, pushed) = (clone(entry, settings, level, options) for level in (0, 1))

    task = catalog.make_task(entry.env_id, settings)
    horizon = min(round(PATIENCE * np.median(calm_lengths)) + 2 * task.fps, task.horizon)
    outcomes = [
        [is_solved(task, episode) for episode in rollout(task, policy, range(options.evaluations), horizon, "solved")]
        for policy in (calm, pushed)
    ]
    rates = [len(calm_lengths) / options.episodes, len(pushed_lengths) / options.episodes, *np.mean(outcomes, axis=1)]
    print(f"{name:16}", *(f"{rate:7.1%}" for rate in rates), f"  p = {Pairs.of(*outcomes).p_value():.2g}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="?", default="all")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--updates", type=int, default=5000)
    parser.add_argument("--evaluations", type=int, default=100)
    parser.add_argument("--style")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("Solved by the expert, calm and pushed, and by the clone of each:")
    with one_torch_thread():
        for name in task_names(options.tasks):
            measure(name, options)


if __name__ == "__main__":
    main()
