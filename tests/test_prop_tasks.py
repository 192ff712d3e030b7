"""The tasks with buttons, knobs and drawers: what counts as solving them, and what their instructions say."""

import math

import numpy as np
import pytest

from manipkit import Pick, Place, Press, Pull, Turn, inside
from manipkit.tasks.catalog import find, make_task
from manipkit.world.world import World


def start(name, seed=0):
    task = make_task(find(name).env_id, {"style": "direct"})
    world = World(task, 1)
    (setup,) = world.reset_all([seed])
    return task, world, setup


def run(world, skill, seconds=12):
    """Run a skill until it is done, and say whether the task was ever solved on the way."""
    was_solved = False
    for _ in range(seconds * world.task.fps):
        world.step(skill.act(world.state))
        was_solved |= bool(world.task.evaluate(world.state).success[0])
        if skill.is_done(world.state)[0]:
            return was_solved
    raise AssertionError(f"{type(skill).__name__} was not done in {seconds} s.")


def another(choice, setup):
    return next(option for option in choice.options if option is not choice.chosen(setup))


def press(task, cap):
    return Press(task.arm, cap, until=cap.owner.is_lit)


@pytest.mark.parametrize("is_wrong_first", [False, True])
def test_pressing_another_button_first_fails(is_wrong_first):
    task, world, setup = start("press-button")
    if is_wrong_first:
        assert not run(world, press(task, another(task.target, setup)))
    assert run(world, press(task, task.target.chosen(setup))) != is_wrong_first


def test_a_button_that_is_held_down_does_not_count_yet():
    task, world, _ = start("press-button")
    assert not run(world, Press(task.arm, task.target))
    assert task.evaluate(world.state).milestones["pressed"][0]


@pytest.mark.slow
@pytest.mark.parametrize("mistake", [None, "other knob", "other way"])
def test_a_wrong_turn_fails_even_if_the_right_one_follows(mistake):
    task, world, setup = start("turn-knob")
    goal = float(setup["goal_angle"])
    if mistake == "other knob":
        assert not run(world, Turn(task.arm, another(task.target, setup), to=goal))
    if mistake == "other way":
        assert not run(world, Turn(task.arm, task.target, to=-goal / 3))
    assert run(world, Turn(task.arm, task.target, to=goal)) == (mistake is None)


def test_the_instruction_names_the_way_that_the_pointer_has_to_go():
    task = make_task(find("turn-knob").env_id, {})
    world = World(task, 12)
    setups = world.reset_all(range(12))
    turned = world.state.copy()
    for knob in task.knobs:
        turned["qpos"][:, knob.dial.joint.qpos_index] = setups["goal_angle"]
    assert task.evaluate(turned).success.all()

    def heading(state):
        w, _, _, z = task.target.orientation(state).T
        return 2 * np.arctan2(z, w)

    turns = np.angle(np.exp(1j * (heading(turned) - heading(world.state))))
    assert set(np.sign(turns)) == {-1, 1}
    for index, turn in enumerate(turns):
        instruction = world.instruction(index)
        says_clockwise = " clockwise" in instruction or "to the right" in instruction
        assert turn == pytest.approx(-math.pi / 2 if says_clockwise else math.pi / 2)


@pytest.mark.parametrize("is_wrong_first", [False, True])
def test_opening_another_drawer_fails_even_if_it_is_shut_again(is_wrong_first):
    task, world, setup = start("open-drawer")
    if is_wrong_first:
        assert not run(world, Pull(task.arm, another(task.target, setup), to=0.03))
        assert not run(world, Pull(task.arm, another(task.target, setup), to=0))
    assert run(world, Pull(task.arm, task.target)) != is_wrong_first


@pytest.mark.slow
@pytest.mark.parametrize("mistake", [None, "object", "drawer"])
def test_only_the_named_object_in_the_named_shut_drawer_counts(mistake):
    task, world, setup = start("put-in-drawer")
    thing = next(iter(task.distractors)) if mistake == "object" else task.target
    drawer = another(task.drawer, setup) if mistake == "drawer" else task.drawer
    assert not run(world, Pull(task.arm, drawer))
    assert not run(world, Pick(task.arm, thing))
    assert not run(world, Place(task.arm, thing, into=drawer))
    assert run(world, Pull(task.arm, drawer, to=0)) == (mistake is None)
    assert inside(world.state, thing, drawer)[0]


@pytest.mark.slow
def test_a_drawer_that_is_shut_too_early_is_opened_again():
    task, world, setup = start("put-in-drawer")
    run(world, Pull(task.arm, task.drawer))
    run(world, Pull(task.arm, task.drawer, to=0.02))
    expert = task.expert()
    subtasks = []
    while not task.evaluate(world.state).success[0] and world.steps[0] < task.horizon:
        world.step(expert.act(world.state))
        subtasks.append(expert.notes()["subtask"][0])
    thing = task.target.description(setup)
    drawer = task.drawer.description(setup)
    assert task.evaluate(world.state).success[0]
    assert list(dict.fromkeys(subtasks)) == [
        f"open the {drawer}",
        f"pick up the {thing}",
        f"put the {thing} in the {drawer}",
        f"close the {drawer}",
    ]
