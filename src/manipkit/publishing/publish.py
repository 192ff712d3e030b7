"""`manipkit publish`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from manipkit.datasets.hub import VERSION_TAGS, repository_name, talking_to_hub
from manipkit.datasets.reader.dataset import Dataset
from manipkit.files.paths import user_path
from manipkit.publishing import contents
from manipkit.publishing.losses import first_loss
from manipkit.publishing.repository import Repository
from manipkit.publishing.staging import stage
from manipkit.recording.card import CARD_PATH
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require
from manipkit.runtime.progress import Progress, silent
from manipkit.validation import TOLERANCE_S
from manipkit.validation.inspection import Inspection, Options


def publish(
    dataset: str | os.PathLike[str],
    repo_id: str,
    *,
    public: bool = False,
    replace: bool = False,
    with_assets: bool = False,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Validate a dataset, upload its own files to the Hub, and tag them as LeRobot needs. Run it again to resume.

    Args:
        dataset: The folder of a LeRobot or lewm dataset.
        repo_id: `owner/name` on the Hub.
        public: Make a new repository public, or allow an upload to one that is public.
        replace: Overwrite another dataset in the repository, and files that were edited there.
        with_assets: Also upload the room scan, arm, meshes and textures that the dataset was recorded with.
        contract: A file of your features' shapes, ranges and masks, as for `validate`.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate. The default is one a core.
        progress: Called as validation goes on.

    Returns:
        The `url`, whether it is `private`, the `tag`, the validator's `findings`, and lists of names: the dataset's
        `files`, others that were `left_out`, assets that were `withheld`, files `redacted` of paths or private
        keywords, files `kept` as they were edited on the Hub, and files `removed` from it.
    """
    require("hub", "The Hub", "huggingface_hub")
    root = user_path(dataset)
    repo_id = repository_name(repo_id)
    if repo_id.count("/") != 1:
        raise UsageError(f"{repo_id!r} is no name of a repository. Give owner/name.")
    inspection = Inspection(root, Options.read(contract, tolerance, workers, progress))
    findings = inspection.require_valid("Nothing was uploaded.")
    assert inspection.dataset

    own, left_out = contents.own_and_other_files(inspection.dataset)
    assets = [] if with_assets else [name for name in own if contents.ASSETS.fullmatch(name)]
    files = [name for name in own if name not in assets]
    contents.refuse_crowded_folders(files)

    # The client is given a folder, since it would match every file against every one of as many patterns.
    with tempfile.TemporaryDirectory() as staged:
        redacted = stage(root, files, Path(staged))
        with talking_to_hub(f"publish {repo_id}") as hub:
            repository = Repository(hub, repo_id, public)
            if not repository.is_private and not public:
                raise UsageError(
                    f"{repo_id} is public, so anyone could read the dataset. Nothing was uploaded. "
                    "Give --public if you mean that, or else the name of a private or new repository."
                )
            changes = _update(repository, inspection.dataset, Path(staged), files, assets + left_out, replace)
    return {
        "url": repository.url,
        "private": repository.is_private,
        "files": files,
        "left_out": left_out,
        # An earlier run may have been asked to send them.
        "withheld": [name for name in assets if name not in repository.files],
        "redacted": redacted,
        "findings": findings,
        **changes,
    }


def _update(
    repository: Repository, dataset: Dataset, staged: Path, files: list[str], unsent: list[str], replace: bool
) -> dict[str, Any]:
    """Bring the repository up to the `files` in `staged`, and return the `tag`, and what was `kept` and `removed`.

    The local folder also has the files `unsent`, so the repository keeps any copy of those.
    """
    changed = {name for name in files if not repository.holds(name, staged / name)}
    loss = first_loss(repository, dataset, staged, files, changed)
    if loss and not replace:
        raise UsageError(
            f"{repository.name} holds another dataset, or another version of this one: {loss}. Nothing was uploaded. "
            "Give another name, or --replace to overwrite it."
        )

    kept = set()
    if not replace:
        overwritten = sorted(changed & repository.files.keys())
        kept = repository.edited_by_others(filter(contents.ANNOTATIONS.fullmatch, overwritten))
    absent = sorted(repository.files.keys() - {*files, *unsent})
    if loss:
        removed = [name for name in absent if contents.is_of_a_dataset(name) and not _outlives_dataset(name)]
    else:
        # No episode is lost, so these are the strays, or the tables that a repair has joined into one.
        removed = [name for name in absent if contents.FOUND_BY_PATTERN.fullmatch(name)]
    contents.refuse_crowded_folders({*files, *repository.files}.difference(removed))

    tag = dataset.layout if dataset.layout in VERSION_TAGS else None
    if loss:
        # These go first. A run that resumes may find nothing left to replace, and would leave them on the old data.
        for old_tag in VERSION_TAGS:
            if old_tag != tag:
                repository.delete_tag(old_tag)
    repository.delete(removed)

    uploads = changed - kept
    for name in set(files) - uploads:
        (staged / name).unlink()
    if uploads:
        repository.upload(staged, uploads)
    if tag:
        repository.move_tag(tag)
    return {"tag": tag, "kept": sorted(kept), "removed": removed}


def _outlives_dataset(name: str) -> bool:
    """Tell whether a file stays when the dataset is replaced by one that has no such file."""
    return name == CARD_PATH or bool(contents.LICENSES.fullmatch(name))
