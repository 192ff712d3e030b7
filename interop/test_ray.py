"""A real cluster of two nodes on loopback."""

import os
import shutil
import signal
import socket
from pathlib import Path

import psutil
import pytest

import manipkit
from benchmarks.cluster import two_nodes
from examples.splat_room import room, write
from manipkit.runtime import cluster as cluster_module
from tests.helpers import assert_same_content, cli

ARM = Path(manipkit.__file__).parent / "robots/models/ur5e.xml"


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as cluster:
        yield cluster


def processes(cluster, kind=None):
    """Those that this cluster started."""
    started = [
        each.process.pid
        for node in cluster.list_all_nodes()
        for name, own in node.all_processes.items()
        for each in own
        if kind in (None, name)
    ]
    return [each for pid in started for each in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))]


def test_it_listens_on_loopback_only(cluster):
    listening = {
        each.laddr.ip for process in processes(cluster) for each in process.net_connections() if each.status == "LISTEN"
    }
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_the_content_equals_a_local_runs_though_workers_are_killed(cluster, tmp_path):
    killed = []

    def kill_a_busy_worker(activity, done, total):
        if activity == "Recording" and done in (30, 110):
            busy = [each for each in processes(cluster, "raylet") if "ray::_run" in " ".join(each.cmdline())]
            killed.extend(os.kill(each.pid, signal.SIGKILL) for each in busy[:1])

    manipkit.collect("pusht", tmp_path / "there", episodes=150, ray=cluster.address, progress=kill_a_busy_worker)
    manipkit.collect("pusht", tmp_path / "here", episodes=150)
    assert killed
    assert_same_content(tmp_path / "there", tmp_path / "here")


def test_an_arm_and_a_scan_that_only_the_driver_has_come_along(cluster, tmp_path):
    arm = Path(shutil.copy(ARM, tmp_path))
    write(scan := tmp_path / "room.ply", *room(2000))
    options = {"episodes": 6, "size": 32, "settings": {"arm_mjcf": arm, "arm_tool_site": "flange", "splat": scan}}
    manipkit.collect("push-puck", tmp_path / "here", **options)
    manipkit.collect(
        "push-puck", tmp_path / "there", ray=cluster.address, progress=lambda *_: arm.unlink(True), **options
    )
    assert_same_content(tmp_path / "there", tmp_path / "here")


@pytest.mark.parametrize("policy", ["expert", "bc"])
def test_an_evaluation_equals_a_local_one(policy, cluster):
    assert manipkit.eval("pusht", policy=policy, episodes=30, ray=cluster.address) == manipkit.eval(
        "pusht", policy=policy, episodes=30
    )


def test_a_node_with_other_versions_is_refused(cluster, monkeypatch):
    own = cluster_module.versions()
    monkeypatch.setattr(cluster_module, "versions", lambda: own | {"mujoco-core": "0.1"})
    with pytest.raises(manipkit.UsageError, match=r"has mujoco-core .*, and this machine 0\.1"):
        manipkit.eval("pusht", episodes=1, ray=cluster.address)


def test_a_wrong_address_is_named_at_once(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli("collect", "pusht", tmp_path / "out", "--ray", f"127.0.0.1:{closed.getsockname()[1]}")
    assert (result.returncode, "Cannot join a Ray cluster" in result.stderr, (tmp_path / "out").exists()) == (
        2,
        True,
        False,
    )
