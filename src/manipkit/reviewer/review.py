"""`manipkit review`: run every check on a Gymnasium env, and report the findings."""

import contextlib
import os
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym

from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file
from manipkit.registry.entries import list_tasks
from manipkit.reviewer.api import check_api
from manipkit.reviewer.clean_reset import check_clean_reset
from manipkit.reviewer.codes import CODES
from manipkit.reviewer.copies import check_copies
from manipkit.reviewer.generators import preserve_global_generators
from manipkit.reviewer.replay import check_replay
from manipkit.reviewer.sources import check_sources
from manipkit.reviewer.subject import SkipCheck, Subject
from manipkit.reviewer.time_limit import check_time_limit
from manipkit.reviewer.vector import check_vector
from manipkit.runtime.callables import describe_exception, importable_env_id, load_callable, qualified_name
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings

_MODULE_AND_CALLABLE = re.compile(r"[\w.]+:[\w.]+")


def _run_mujoco_check(check_path: str, subject: Subject) -> None:
    """Import and run the check at `module:function`, which needs MuJoCo, in whichever version the env uses."""
    if find_spec("mujoco") is None:
        raise SkipCheck("the check is for MuJoCo envs, and MuJoCo is not installed")
    check = pkgutil.resolve_name(check_path)
    check(subject)


CHECKS: dict[str, Callable[[Subject], None]] = {
    "api": check_api,
    "copies": check_copies,
    "time-limit": check_time_limit,
    "replay": check_replay,
    "clean-reset": check_clean_reset,
    "freshness": partial(_run_mujoco_check, "manipkit.reviewer.freshness:check_freshness"),
    "sources": check_sources,
    "leaks": partial(_run_mujoco_check, "manipkit.reviewer.leaks:check_leaks"),
    "vector": check_vector,
}
"""Every check by its name, in the order in which they run."""


class _UnfinishedChecks(NamedTuple):
    """The checks that did not run to their end."""

    reasons: dict[str, str]
    """Why each one stopped, by the name of the check."""
    raised: list[str]
    """The names of those that an exception from the env stopped, in order."""


def review(
    env: str | Callable[..., gym.Env],
    *,
    settings: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Check a Gymnasium env for the faults that spoil training.

    Args:
        env: A Gymnasium id, a task's name, a `"module:callable"` that makes the env, or such a function itself.
        settings: Keywords for `gym.make`, or for that function.
        report: A file to write the report to, as JSON.

    Returns:
        The report. `ok` is false if any finding is an error, `checks` gives each check's status, and `findings` lists
        what was found. docs/review.md describes every key.

    Raises:
        UsageError: The env cannot be made. Once it is made, an exception from the env is a finding instead.
    """
    report_path = None if report is None else output_file(report)
    env_name = env if isinstance(env, str) else qualified_name(env)
    make_env = partial(_env_factory(env), **(settings or {}))
    subject = Subject(make_env, Findings(CODES))

    with (
        preserve_global_generators(),
        # Gymnasium's own warnings would repeat the findings, and a caller's filter could turn them into errors.
        warnings.catch_warnings(action="ignore"),
        contextlib.closing(_make_shared_env(subject, env_name)),
    ):
        unfinished = _run_checks(subject)

    result = _build_report(env_name, subject.findings, unfinished)
    if report_path is not None:
        write_json(report_path, result)
    return result


def _env_factory(env: str | Callable[..., gym.Env]) -> Callable[..., gym.Env]:
    """Turn the user's description of an env into a function that makes it."""
    if callable(env):
        return env
    if not isinstance(env, str):
        raise UsageError("A review needs several instances of the env. Give its id, or a function that makes it.")
    if _MODULE_AND_CALLABLE.fullmatch(env):
        return load_callable(env)

    task_env_ids = {entry.name: entry.env_id for entry in list_tasks()}
    env_id = task_env_ids.get(env, env)
    return partial(gym.make, importable_env_id(env_id), disable_env_checker=True)


def _make_shared_env(subject: Subject, env_name: str) -> gym.Env:
    """Make the env that the checks share. A failure here is a wrong call, and not a finding."""
    try:
        env = subject.env
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Could not make the env {env_name}: {describe_exception(error)}") from error
    if not isinstance(env, gym.Env):
        raise UsageError(
            f"{env_name} made a {type(env).__name__}. Give an id or a function that makes a single gymnasium.Env."
        )
    return env


def _run_checks(subject: Subject) -> _UnfinishedChecks:
    """Run every check, even if the env raises an exception in an earlier one."""
    unfinished = _UnfinishedChecks(reasons={}, raised=[])
    for name, check in CHECKS.items():
        try:
            check(subject)
        except SkipCheck as reason:
            unfinished.reasons[name] = str(reason)
        except Exception as error:
            subject.findings.add("raised", describe_exception(error).rstrip("."), "no exception")
            unfinished.reasons[name] = f"the env raised {type(error).__name__}"
            unfinished.raised.append(name)
    return unfinished


def _build_report(env_name: str, findings: Findings, unfinished: _UnfinishedChecks) -> dict[str, Any]:
    result = findings.report()
    failed_checks = set()
    for finding in result["findings"]:
        finding["check"] = _check_of_finding(finding["code"], unfinished)
        if finding["severity"] == "error":
            failed_checks.add(finding["check"])

    statuses = {}
    skipped_checks = []
    for name in CHECKS:
        if name in failed_checks:
            statuses[name] = "failed"
        elif name in unfinished.reasons:
            statuses[name] = "skipped"
            skipped_checks.append({"check": name, "reason": unfinished.reasons[name]})
        else:
            statuses[name] = "passed"

    result["checked"] = [name for name, status in statuses.items() if status != "skipped"]
    # Whole checks are listed before the parts of checks that were skipped.
    result["skipped"] = skipped_checks + result["skipped"]
    result["env"] = env_name
    result["checks"] = statuses
    return result


def _check_of_finding(code: str, unfinished: _UnfinishedChecks) -> str:
    """Return the name of the check that a finding belongs to."""
    if code == "raised":
        # One fault in the env often stops several checks. Only the first of them fails, and the rest are skipped.
        return unfinished.raised[0]
    return next(name for name in CHECKS if code.startswith(name))
