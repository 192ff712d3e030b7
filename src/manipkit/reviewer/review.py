"""`manipkit review`."""

import contextlib
import os
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file
from manipkit.reviewer import api, repeatability, sources, time_limit, vector
from manipkit.reviewer.codes import CODES
from manipkit.reviewer.generators import global_generators
from manipkit.reviewer.subject import Skip, Subject
from manipkit.runtime.callables import describe_exception, importable_env_id, load_callable, name_of
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings
from manipkit.tasks.catalog import list_tasks


def _check_with_mujoco(check: str, subject: Subject) -> None:
    """Run the check `module:function`, whose module imports MuJoCo. It works with whichever version the env uses."""
    if find_spec("mujoco") is None:
        raise Skip("it is for MuJoCo envs, and MuJoCo is not installed")
    pkgutil.resolve_name(check)(subject)


CHECKS: dict[str, Callable[[Subject], None]] = {
    "api": api.check_api,
    "copies": api.check_copies,
    "time-limit": time_limit.check_time_limit,
    "replay": repeatability.check_replay,
    "clean-reset": repeatability.check_clean_reset,
    "freshness": partial(_check_with_mujoco, "manipkit.reviewer.freshness:check_freshness"),
    "sources": sources.check_sources,
    "leaks": partial(_check_with_mujoco, "manipkit.reviewer.leaks:check_leaks"),
    "vector": vector.check_vector,
}


def review(
    env: str | Callable[..., gym.Env],
    *,
    settings: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Review an env, given as an id, as `module:callable`, or as a function that makes it.

    `settings` are its keywords. Returns the report, and writes it as JSON to the file `report` if one is given.
    """
    report_path = None if report is None else output_file(report)
    name, findings = env if isinstance(env, str) else name_of(env), Findings(CODES)
    subject, skipped = Subject(partial(_maker(env), **(settings or {})), findings), {}
    first_to_raise = ""
    # Gymnasium's own warnings would repeat the findings, and a caller's filter could turn them into errors.
    with global_generators(), warnings.catch_warnings(action="ignore"), contextlib.closing(_first(subject, name)):
        for check, function in CHECKS.items():
            try:
                function(subject)
            except Skip as reason:
                skipped[check] = str(reason)
            except Exception as error:
                findings.add("raised", describe_exception(error).rstrip("."), "none")
                first_to_raise = first_to_raise or check
                skipped[check] = f"the env raised {type(error).__name__}"

    result = findings.report()
    for finding in result["findings"]:
        finding["check"] = next((check for check in CHECKS if finding["code"].startswith(check)), "api")
        if finding["code"] == "raised":
            finding["check"] = first_to_raise
    failed = {finding["check"] for finding in result["findings"] if finding["severity"] == "error"}
    statuses = {check: "failed" if check in failed else "skipped" if check in skipped else "passed" for check in CHECKS}
    result["checked"] = [check for check in CHECKS if statuses[check] != "skipped"]
    result["skipped"][:0] = [
        {"check": check, "reason": skipped[check]} for check in CHECKS if statuses[check] == "skipped"
    ]
    result |= {"env": name, "checks": statuses}
    if report_path:
        write_json(report_path, result)
    return result


def _maker(env: str | Callable[..., gym.Env]) -> Callable[..., gym.Env]:
    if callable(env):
        return env
    if not isinstance(env, str):
        raise UsageError("Give an id or a function that makes the env, since a review needs several of it.")
    if re.fullmatch(r"[\w.]+:[\w.]+", env):
        return load_callable(env)
    env = next((entry.env_id for entry in list_tasks() if entry.name == env), env)
    return partial(gym.make, importable_env_id(env), disable_env_checker=True)


def _first(subject: Subject, name: str) -> gym.Env:
    try:
        env = subject.env
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Could not make {name}: {describe_exception(error)}") from error
    if not isinstance(env, gym.Env):
        raise UsageError(f"{name} made a {type(env).__name__}, and not a single gymnasium.Env.")
    return env
