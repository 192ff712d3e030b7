"""Procedural items, checked against MuJoCo's own geoms, and the instructions that name them."""

import collections
import itertools

import mujoco
import numpy as np
import pytest

import manipkit
from manipkit import CONTAINERS, GRASPABLE, ITEM_COLORS, KINDS, PUT_IN, Item, Sector, UsageError, Wordings, phrase
from manipkit.storage.tasks import setup_of_seed
from manipkit.tasks.catalog import make_task
from manipkit.world.rollout import rollout

ROBOTS = ("so101", "panda", "ur5e")


def pick_place(**settings):
    return make_task("manipkit/PickPlace-v0", settings)


def setups_of(task, count):
    return np.array([setup_of_seed(task, seed) for seed in range(count)])


def each(setups):
    return [setups[index, ...] for index in range(len(setups))]


def started(task, setups):
    sim = task.dynamics.make_sim(len(setups))
    sim.reset(np.arange(len(setups)), setups)
    return sim


def seed_of_each_kind(task, item):
    seeds = {}
    counter = itertools.count()
    while len(seeds) < len(item.kinds):
        seed = next(counter)
        seeds.setdefault(item.kind(setup_of_seed(task, seed)), seed)
    return [seeds[kind] for kind in item.kinds]


def one_of_each_kind(task, item, lying):
    setups = np.array([setup_of_seed(task, seed) for seed in seed_of_each_kind(task, item)])
    if lying:
        for setup in each(setups):
            item.lay_down(setup)
    return setups


def measured_extent(sim, world, item, direction):
    """Give how far the item's solid geoms reach along a direction in the world, by MuJoCo's collision code."""
    model = sim.physics.batch.get_model(world)
    data = sim.physics.batch.get_data(world)
    # The scene is turned so that the direction points at the floor, and lifted by 5 m.
    downwards = manipkit.poses.inverse(manipkit.poses.look_at((0, 0, 0), direction, up=(0.3, 0.5, 0.7))[3:])
    pose = manipkit.poses.from_frame(manipkit.poses.pose((0, 0, 5), downwards), item.pose(sim.state)[world])
    if item.is_free:
        data.joint(item.name).qpos = pose
    else:
        data.mocap_pos[item.mocap_index], data.mocap_quat[item.mocap_index] = np.split(pose, [3])
    mujoco.mj_kinematics(model, data)
    floor = model.geom("floor").id
    solids = [geom for geom in item.geom_ids if model.geom_contype[geom]]
    return 5 - min(mujoco.mj_geomDistance(model, data, floor, geom, 10, None) for geom in solids)


def hold_still(task, sim, seconds):
    action = task.arm.action_towards(sim.state, task.arm.tcp_pose(sim.state), task.arm.gripper.width(sim.state))
    for _ in range(round(seconds * task.fps)):
        sim.step(action)


@pytest.fixture(scope="module")
def task():
    return pick_place(distractors=3)


@pytest.fixture(scope="module")
def alone():
    return pick_place(distractors=0)


@pytest.fixture(scope="module")
def setups(task):
    return setups_of(task, 200)


@pytest.mark.parametrize(("role", "lying"), [("target", False), ("target", True), ("container", False)])
def test_top_bottom_and_radius_are_those_of_the_geoms(alone, role, lying):
    item = getattr(alone, role)
    sim = started(alone, one_of_each_kind(alone, item, lying))
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    sideways = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    for world, kind in enumerate(item.kinds):
        assert item.top(sim.state)[world] == pytest.approx(measured_extent(sim, world, item, (0, 0, 1)), abs=2e-4)
        assert item.bottom(sim.state)[world] == pytest.approx(-measured_extent(sim, world, item, (0, 0, -1)), abs=2e-4)
        assert item.bottom(sim.state)[world] == pytest.approx(alone.scene.arena.table_height)
        position = item.position(sim.state)[world]
        reach = max(measured_extent(sim, world, item, way) - position @ way for way in sideways)
        assert reach - 5e-4 < item.radius(sim.state)[world] < 1.2 * reach, kind


@pytest.mark.parametrize("lying", [False, True])
def test_a_grasps_widths_are_those_of_the_geoms_and_never_cross_a_handle(alone, lying):
    item = alone.target
    sim = started(alone, one_of_each_kind(alone, item, lying))
    for world, (position, axes, widths) in enumerate(zip(*item.grasps(sim.state), strict=True)):
        is_usable = np.isfinite(widths) & (np.abs(axes[:, 2]) < 0.1)
        assert is_usable.any()
        for axis, width in zip(axes[is_usable], widths[is_usable], strict=True):
            for side in (axis, -axis):
                assert measured_extent(sim, world, item, side) - position @ side == pytest.approx(width / 2, abs=2e-4)


@pytest.mark.parametrize("lying", [False, True])
def test_items_rest_still(alone, lying):
    item = alone.target
    sim = started(alone, one_of_each_kind(alone, item, lying))
    start = item.position(sim.state).copy()
    hold_still(alone, sim, seconds=1)
    settled = item.pose(sim.state).copy()
    rolls_onto_its_handle = item.is_kind(sim.state, "mug") & lying
    assert np.abs(settled[:, :3] - start)[~rolls_onto_its_handle].max() < 1e-3
    hold_still(alone, sim, seconds=2)
    assert np.abs(item.position(sim.state) - settled[:, :3]).max() < 1e-4
    assert np.abs(item.orientation(sim.state) - settled[:, 3:]).max() < 2e-3
    assert lying or np.abs(item.twist(sim.state)).max() < 1e-4


def test_a_container_holds_what_is_dropped_on_its_floor(alone):
    setups = setups_of(alone, 24)
    for setup in each(setups):
        lift = alone.target.size(setup)[2] / 2 + 0.003
        alone.target.place(setup, [*alone.container.position(setup)[:2], alone.container.floor_height(setup) + lift])
    sim = started(alone, setups)
    hold_still(alone, sim, seconds=0.5)
    assert manipkit.inside(sim.state, alone.target, alone.container).all()
    assert alone.target.bottom(sim.state) == pytest.approx(alone.container.floor_height(sim.state), abs=1e-3)


def test_each_world_has_its_own_mass_and_friction(task, setups):
    sim = started(task, setups[:8])
    models = [sim.physics.batch.get_model(world) for world in range(8)]
    masses = [model.body("target").mass[0] for model in models]
    assert masses == pytest.approx(task.target.mass(sim.state))
    assert len(set(masses)) == len({model.geom_friction[task.target.geom_ids[0], 0] for model in models}) == 8


def test_words_pick_out_one_item_and_often_fit_another_in_part(task, setups):
    shares = collections.Counter()
    for setup in each(setups):
        words = [item.description(setup).replace("cube", "block") for item in task.scene.items]
        assert len(set(words)) == len(words)
        assert any(name in task.instruction(setup) for name in task.target.synonyms(setup))
        shares["color"] += any(other.color(setup) == task.target.color(setup) for other in task.distractors)
        shares["kind"] += any(other.kind(setup) == task.target.kind(setup) for other in task.distractors)
    assert min(shares.values()) > 0.35 * len(setups)
    assert {task.target.kind(setup) for setup in each(setups)} == set(GRASPABLE)
    assert {task.container.kind(setup) for setup in each(setups)} == set(CONTAINERS)


def test_what_is_held_out_never_comes_by_default(task, setups):
    seen_pairs = {item.description(setup) for setup in each(setups) for item in task.scene.items}
    seen_openings = {task.instruction(setup).split()[0] for setup in each(setups)}
    assert len(seen_openings) > 3

    new_pairs = pick_place(held_out="pairs")
    new_wordings = pick_place(held_out="wordings")
    for seed in range(40):
        setup = setup_of_seed(new_pairs, seed)
        assert new_pairs.target.description(setup) not in seen_pairs
        assert new_pairs.instruction(setup).split()[0] in seen_openings
        assert new_wordings.instruction(setup_of_seed(new_wordings, seed)).split()[0] not in seen_openings


def test_a_task_can_take_the_words_that_another_item_drew(task):
    setup = setup_of_seed(task, 0)
    rng = np.random.default_rng(0)
    first, second, _ = task.distractors
    words = first.description(setup)
    color, kind = words.split()
    task.target.draw(setup, rng, kinds=kind, colors=color)
    assert task.target.description(setup) == words != first.description(setup)
    with pytest.raises(UsageError, match="no instruction could pick it out"):
        second.draw(setup, rng, kinds=kind, colors=color)
    second.draw(setup, rng, kinds="block", size=(0.05, 0.02, 0.01))
    assert second.size(setup) == pytest.approx([0.05, 0.02, 0.01])


def test_colours_can_be_told_apart_in_any_light(alone):
    task = alone
    setups = setups_of(task, 80)
    for setup, color in zip(each(setups), itertools.cycle(ITEM_COLORS), strict=False):
        task.container.draw(setup, np.random.default_rng(0), kinds="bin", colors=color)
    state = started(task, setups).state
    visual_state = task.dynamics.pose_scene(state)
    task.dynamics.variation.apply_appearance(state, visual_state)
    (slot,) = visual_state.slots(task.container.geom_ids[1:2])
    seen = visual_state.geoms["rgba"][:, slot, :3] * visual_state.lights["diffuse"][:, 0]
    nominal = np.array([manipkit.COLORS[color] for color in ITEM_COLORS])

    def chroma(rgb):
        return rgb / np.maximum(rgb.max(axis=-1, keepdims=True), 0.2)

    nearest = np.linalg.norm(chroma(seen)[:, None] - chroma(nominal), axis=2).argmin(axis=1)
    assert [ITEM_COLORS[index] for index in nearest] == [task.container.color(setup) for setup in each(setups)]


def test_scatter_keeps_to_a_sector_and_clear_of_the_resting_hand(task):
    sector = Sector(radius=(0.16, 0.3), angle=(-0.2, 1.2))
    items = list(task.distractors)
    for seed in range(30):
        setup = setup_of_seed(task, seed)
        manipkit.scatter(setup, items, sector, np.random.default_rng(seed), gap=0.02)
        places = [manipkit.poses.to_frame(task.scene.base_pose(setup), item.position(setup))[:2] for item in items]
        for item, (x, y) in zip(items, places, strict=True):
            assert 0.16 <= np.hypot(x, y) <= 0.3
            assert -0.2 <= np.arctan2(y, x) <= 1.2
            assert np.linalg.norm((x, y) - task.arm.rest_pose[:2]) > item.radius(setup) + 0.029


def test_observations_give_size_and_kind(task, setups):
    state = started(task, setups[:3]).state
    observation = task.observer.observe(state)
    for world, setup in enumerate(each(setups[:3])):
        assert GRASPABLE[observation["target_kind"][world].argmax()] == task.target.kind(setup)
        assert observation["target_size"][world, 2] == pytest.approx(task.target.top(setup) - task.target.bottom(setup))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Item("mugg"), "Did you mean 'mug'"),
        (lambda: Item([]), "list of names"),
        (lambda: Item(colors="teal"), "Unknown colour"),
        (lambda: Item(scale=(2, 1)), "scale is a factor"),
        (lambda: Wordings(["Go."], ["Go."]), "both usual and held out"),
        (lambda: phrase(np.zeros((), [("wording", int)]), PUT_IN, thing="cube"), "container"),
        (lambda: pick_place(held_out="colours"), "wordings, pairs or both"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_every_kind_is_linear_in_its_size():
    for kind in KINDS.values():
        small, middle, large = (
            np.array([(*geom.size, *geom.pos) for geom in kind.geoms(*size)])
            for size in np.linspace((0.05, 0.03, 0.02), (0.09, 0.08, 0.1), 3)
        )
        assert (small + large) / 2 == pytest.approx(middle), kind.name


@pytest.mark.slow
@pytest.mark.parametrize("robot", ROBOTS)
def test_every_kind_is_held_without_creep(robot):
    task = make_task("manipkit/PickObject-v0", {"robot": robot, "distractors": 0, "style": "direct"})
    seeds = seed_of_each_kind(task, task.target)
    for kind, episode in zip(GRASPABLE, rollout(task, task.expert(), seeds, 12 * task.fps, "never"), strict=True):
        states = episode.states[-5 * task.fps :]
        assert task.arm.is_grasping(states, task.target).all(), kind
        in_hand = manipkit.poses.to_frame(task.arm.tcp_pose(states), task.target.position(states))
        assert np.linalg.norm(in_hand - in_hand[0], axis=1).max() < 1e-3, kind
