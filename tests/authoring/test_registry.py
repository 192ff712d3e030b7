"""A task is known from its source before it is imported, and importing it then changes nothing."""

import sys
import warnings
from dataclasses import replace

import gymnasium as gym
import pytest

import manipkit
from manipkit import UsageError, register
from manipkit.registry import entries
from manipkit.registry.discovery import discover_tasks
from tests.authoring.tasks import OneCube, imported

HEADER = """
import typing
import manipkit
import manipkit as mk
from manipkit import register
from tests.authoring.tasks import OneCube

def mark(*arguments):
    return lambda task_class: task_class

"""
PLAIN = '@register("odd", seconds=3)\nclass Odd(OneCube):\n    """Be odd."""\n'
SOURCES = {
    "plain": PLAIN,
    "every keyword": (
        '@register(name="odd", seconds=2.5, fps=50, env_id="me/Odd-v2", max_episode_steps=7)\nclass Odd(OneCube): ...'
    ),
    "several lines": (
        "@manipkit.register(  # It is odd (very).\n    'odd',\n\n    seconds=3,\n)  # class A:\n"
        "class Odd(\n    OneCube,\n):  # Note: odd.\n\n    # A comment.\n    '''Be\n    odd.\n\n    More.'''"
    ),
    "no docstring": '@register("odd", seconds=3)\nclass Odd(OneCube):\n    def f(self):\n        """Not this."""',
    "a comment before the class": PLAIN.replace("\nclass", "\n# A comment.\n\nclass"),
    "a decorator above": "@typing.final\n" + PLAIN,
    "a decorator below": PLAIN.replace("\nclass", "\n@typing.final\nclass"),
    "a comment after a decorator below": PLAIN.replace("\nclass", "\n@typing.final\n# A comment.\nclass"),
    "a long decorator below": PLAIN.replace("\nclass", "\n@mark(\n    1,\n)\nclass"),
    "a colon among the bases": PLAIN.replace("(OneCube)", "(\n    OneCube,  # Note: the base.\n)"),
    "a docstring in plain quotes": PLAIN.replace('"""', '"'),
    "escapes in the docstring": PLAIN.replace("Be odd.", "Turn by 90\\N{DEGREE SIGN}, \\\n    twice."),
    "another name for the package": PLAIN.replace("@register", "@mk.register"),
    "windows line ends": PLAIN.replace("\n", "\r\n"),
    "two tasks": PLAIN + PLAIN.replace("odd", "odder").replace("Odd", "Odder"),
    "two ids of one task": PLAIN + '@register("odd", seconds=5, env_id="manipkit/Odd-v1")\nclass Newer(Odd): ...',
    "an example in a string": "USAGE = '''\n" + PLAIN.replace("odd", "example") + "'''\n" + PLAIN,
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give a function that lays out a package with an entry point, as pip would, and returns its module's path."""

    def install(source, module="odd_task"):
        path = tmp_path / f"{module.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes((HEADER + source).encode())
        metadata = tmp_path / "odd-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: odd\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[manipkit.tasks]\nodd = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return path

    yield install
    for name in [name for name in sys.modules if name.startswith("odd_")]:
        del sys.modules[name]


def registered():
    """Describe every task, with its classes by name, and with the time limits that Gymnasium has for it."""
    described = {}
    for entry in manipkit.list():
        envs = {}
        for env_id, target in entry.envs.items():
            name = target if isinstance(target, str) else f"{target.__module__}:{target.__name__}"
            envs[env_id] = (name, gym.spec(env_id).max_episode_steps)
        described[entry.name] = replace(entry, envs=envs)
    return described


@pytest.mark.parametrize("style", SOURCES)
def test_reading_a_source_registers_what_importing_it_does(install, style):
    path = install(SOURCES[style])
    with imported(path):
        by_import = registered()
    assert "odd" in by_import

    discover_tasks()
    assert "odd_task" not in sys.modules
    assert registered() == by_import
    with warnings.catch_warnings(action="error"), imported(path):
        assert registered() == by_import


def test_a_task_in_a_package_is_found_without_running_the_package(install):
    """A package's `__init__.py` often imports its tasks, and so MuJoCo."""
    path = install(PLAIN, module="odd_package.tasks")
    path.with_name("__init__.py").write_text("from odd_package.tasks import Odd\n")
    discover_tasks()
    assert "odd" in registered()
    assert "odd_package.tasks" not in sys.modules


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("SECONDS = 3\n" + PLAIN.replace("=3", "=SECONDS"), "plain text and numbers"),
        (PLAIN.replace(", seconds=3", ""), "seconds"),
        (PLAIN.replace('"odd"', '"push-puck"'), "is taken"),
        ("class Odd(OneCube): ...", "no class under @register"),
    ],
    ids=["a constant", "no seconds", "a name of ours", "no decorator"],
)
def test_a_faulty_package_is_left_out_with_a_warning_that_says_why(install, source, cause):
    before = registered()
    install(source)
    with pytest.warns(UserWarning, match=f"odd_task.*{cause}"):
        discover_tasks()
    assert registered() == before


def test_register_gives_the_rate_the_horizon_and_the_id():
    register("tidy_the-desk2", seconds=1.5, fps=10)(type("Tidy", (OneCube,), {}))
    env = gym.make("manipkit/TidyTheDesk2-v0")
    env.reset(seed=0)
    truncations = [env.step(env.action_space.low * 0)[3] for _ in range(15)]
    assert truncations == [False] * 14 + [True]
    assert env.unwrapped.data.time == pytest.approx(1.5)
    assert env.unwrapped.task.horizon == 15


def test_a_class_that_is_defined_again_as_in_a_notebook_replaces_the_old_one():
    for seconds in (1, 2):
        newest = register("tidy", seconds=seconds)(type("Tidy", (OneCube,), {}))
    env = gym.make("manipkit/Tidy-v0")
    assert (type(env.unwrapped.task), env.spec.max_episode_steps) == (newest, 40)


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        ("two words", {}, "name"),
        ("tidy", {"seconds": 0}, "seconds"),
        ("tidy", {"seconds": "10"}, "seconds"),
        ("tidy", {"seconds": 15_000}, "seconds"),
        ("tidy", {"fps": 0.5}, "fps"),
        ("tidy", {"max_episode_steps": -5}, "max_episode_steps"),
        ("tidy", {"env_id": "not an id"}, "not an id"),
        ("tidy", {"env_id": "CartPole-v1"}, "CartPole-v1"),
        ("push-puck", {}, "taken by the task push-puck"),
        ("push_puck", {}, "taken by the task push-puck"),
    ],
    ids=str,
)
def test_wrong_arguments_of_register_are_refused_and_register_nothing(name, keywords, cause):
    before = registered()
    with pytest.raises(UsageError, match=cause):
        register(name, **{"seconds": 1, **keywords})(type("Tidy", (OneCube,), {}))
    assert registered() == before


def test_a_class_may_not_set_what_register_sets():
    with pytest.raises(UsageError, match="sets fps"):
        register("tidy", seconds=1)(type("Tidy", (OneCube,), {"fps": 10}))


def test_a_class_that_is_no_task_is_refused():
    def register_and_make():
        register("tidy", seconds=1)(type("Tidy", (), {}))
        gym.make("manipkit/Tidy-v0")

    with pytest.raises(UsageError, match="TabletopTask"):
        register_and_make()


def test_a_task_for_another_version_is_told_where_to_find_the_upgrade_step(tmp_path, monkeypatch):
    (tmp_path / "older_task.py").write_text("from manipkit.tasks.arm import ArmTask\n")
    monkeypatch.syspath_prepend(tmp_path)
    entries.add_entry(entries.Entry("older", "", {"me/Older-v0": "older_task:Older"}, max_episode_steps=10))
    with pytest.raises(UsageError, match=r"written for another version.*CHANGELOG"):
        manipkit.eval("older", episodes=1)
