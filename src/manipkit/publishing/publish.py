"""`manipkit publish`."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from manipkit.core.errors import UsageError
from manipkit.core.extras import require
from manipkit.core.paths import user_path
from manipkit.core.progress import Progress, silent
from manipkit.datasets.hub import SCHEME, talking_to_hub
from manipkit.datasets.lerobot import INFO_PATH
from manipkit.datasets.manifest import OWN_FOLDER
from manipkit.publishing.contents import own_and_other_files
from manipkit.validation import TOLERANCE_S
from manipkit.validation.inspection import Inspection, Options

# Loaders find these by their pattern, so one that is left from a larger dataset would spoil this one.
_REPLACED = ["data/*.parquet", "videos/*.mp4", "meta/episodes/*", "meta/goals/*", f"{OWN_FOLDER}*"]


def publish(
    dataset: str | os.PathLike[str],
    repo_id: str,
    *,
    public: bool = False,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Validate a dataset, upload its own files to the Hub, and tag them as LeRobot needs. Run it again to resume.

    Returns its `url`, whether it is `private`, its `tag`, the `files`, those `left_out`, and any `findings`.
    """
    require("hub", "The Hub", "huggingface_hub")
    root, repo_id = user_path(dataset), repo_id.removeprefix(SCHEME)
    if repo_id.count("/") != 1:
        raise UsageError(f"{repo_id!r} is no name of a repository. Give owner/name.")
    inspection = Inspection(root, Options.read(contract, tolerance, workers, progress))
    findings = inspection.require_valid("Nothing was uploaded.")
    assert inspection.dataset
    files, left_out = own_and_other_files(inspection.dataset)
    if INFO_PATH not in files:
        raise UsageError(f"The metadata of {root} lies behind a link. Put the files themselves there.")
    tag = None if inspection.dataset.layout == "lewm" else inspection.dataset.layout

    with talking_to_hub(f"publish {repo_id}") as hub, tempfile.TemporaryDirectory() as chosen:
        # A folder of links, since the client would match every file against every one of as many patterns.
        for name in files:
            Path(chosen, name).parent.mkdir(parents=True, exist_ok=True)
            Path(chosen, name).symlink_to(root / name)
        api, repo = hub.HfApi(), {"repo_id": repo_id, "repo_type": "dataset"}
        url = api.create_repo(**repo, private=not public, exist_ok=True)
        is_private = api.repo_info(**repo).private
        api.upload_folder(**repo, folder_path=chosen, delete_patterns=_REPLACED, commit_message="Publish the dataset")
        if tag:
            with contextlib.suppress(hub.errors.RevisionNotFoundError):
                api.delete_tag(**repo, tag=tag)
            api.create_tag(**repo, tag=tag)
    return {
        "url": str(url),
        "private": is_private,
        "tag": tag,
        "files": files,
        "left_out": left_out,
        "findings": findings,
    }
