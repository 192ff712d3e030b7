"""Fetches datasets from the Hugging Face Hub, and reports the Hub's failures in one line.

A snapshot is the folder in which the Hub's client caches the files of one commit of a repository.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from manipkit.files.paths import user_path
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require_extra

SCHEME = "hf://"
"""The prefix that marks a dataset's location as a repository on the Hub."""
VERSION_TAGS = ("v2.0", "v2.1", "v3.0")
"""The Git tags by which LeRobot loads a dataset, from the oldest format to the newest."""

_DEFAULT_TAG = VERSION_TAGS[-1]  # LeRobot loads this tag when it is given no revision.
_COMMIT_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CACHED_REPOSITORY_PREFIX = "datasets--"
_WRONG_NAME_OR_TOKEN = (401, 403, 404)  # These HTTP statuses are Unauthorized, Forbidden and Not Found.


def is_on_hub(location: object) -> bool:
    """Tell whether `location` names a repository on the Hub, and not a local folder."""
    return isinstance(location, str) and location.startswith(SCHEME)


def repository_name(location: str) -> str:
    """Reduce `hf://owner/name` or `hf://datasets/owner/name` to `owner/name`."""
    return location.removeprefix(f"{SCHEME}datasets/").removeprefix(SCHEME).rstrip("/")


def dataset_path(location: str | os.PathLike[str], only: list[str] | None = None) -> Path:
    """Return the local folder of a dataset, and fetch the dataset first if it is on the Hub.

    Args:
        location: A folder, or `hf://owner/name[@revision]`. Without a revision, the tag that LeRobot loads is
            fetched, or `main` if the repository lacks that tag.
        only: Glob patterns of the files to fetch, or None for all.

    Raises:
        UsageError: The dataset cannot be fetched, or the client is offline and has no complete copy.
    """
    if not is_on_hub(location):
        return user_path(location)
    repo_id, _, revision = repository_name(str(location)).partition("@")
    with hub_client(f"fetch {location}") as hub:
        download = partial(hub.HfApi().snapshot_download, repo_id, repo_type="dataset", allow_patterns=only)
        if _COMMIT_HASH.fullmatch(revision):
            # A commit never changes, so a cached copy of it is as good as the Hub's.
            return Path(download(revision=revision))
        if hub.constants.is_offline_mode():
            return _find_cached_snapshot(hub, repo_id, revision, download)
        return _fetch_current_snapshot(hub, repo_id, revision, download)


def dataset_name(root: Path) -> str:
    """Name a dataset after its folder, or after its repository if the folder is a snapshot in the Hub's cache."""
    root = root.resolve()
    # A snapshot's folder is `datasets--OWNER--NAME/snapshots/COMMIT`.
    repository_folder = root.parent.parent.name
    if root.parent.name == "snapshots" and repository_folder.startswith(_CACHED_REPOSITORY_PREFIX):
        return repository_folder.removeprefix(_CACHED_REPOSITORY_PREFIX).replace("--", "/")
    return root.name


@contextlib.contextmanager
def hub_client(purpose: str) -> Iterator[Any]:
    """Import the Hub's client for a block, and turn its failures in that block into one-line errors.

    Args:
        purpose: What the block does, worded to follow "Cannot", such as "fetch hf://owner/name".

    Yields:
        The `huggingface_hub` module.

    Raises:
        UsageError: The client is not installed, or a request failed.
    """
    require_extra("hub", "The Hub", "huggingface_hub")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import httpx2
    import huggingface_hub.constants
    import huggingface_hub.errors

    errors = huggingface_hub.errors
    try:
        yield huggingface_hub
    except errors.HFValidationError as error:
        raise UsageError(f"Cannot {purpose}: {error}") from None
    except errors.HfHubHTTPError as error:
        raise UsageError(f"Cannot {purpose}: {_explain_http_error(error)}") from None
    except errors.OfflineModeIsEnabled:
        raise UsageError(f"Cannot {purpose} offline. Unset HF_HUB_OFFLINE.") from None
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, ConnectionError, RuntimeError) as error:
        cause = str(error).rstrip(".")
        raise UsageError(f"Cannot {purpose}: {cause}. Run it again, and the transfer will resume.") from None


def _explain_http_error(error: Any) -> str:
    """Say why the Hub refused a request, and what to do about it."""
    status = error.response.status_code
    cause = f"the Hub answered with HTTP status {status}"
    if error.server_message:
        cause = error.server_message.rstrip(".")
    if status in _WRONG_NAME_OR_TOKEN:
        return f"{cause}. Check the repository's name, and log in with `hf auth login`."
    return f"{cause}. Run it again."


def _fetch_current_snapshot(hub: Any, repo_id: str, requested_revision: str, download: Callable[..., str]) -> Path:
    """Fetch what the Hub holds at this moment.

    The client answers any failure with whatever it has cached, so its answer is compared with the Hub's commit.
    """
    api = hub.HfApi()
    revision = requested_revision or _DEFAULT_TAG
    lacks_default_tag = False
    try:
        repo_info = api.repo_info(repo_id, repo_type="dataset", revision=revision)
    except hub.errors.RevisionNotFoundError:
        if requested_revision:
            raise
        lacks_default_tag = True
        revision = "main"
        repo_info = api.repo_info(repo_id, repo_type="dataset", revision=revision)

    # Fetching by name, and not by commit, lets the cache find the snapshot again offline.
    snapshot = Path(download(revision=revision))
    if snapshot.name != repo_info.sha:
        raise UsageError(f"While {repo_id} was being fetched, it changed or the Hub stopped answering. Run it again.")
    if lacks_default_tag:
        # The cache never forgets a tag by itself, and offline that tag would lead to the old data.
        cached_tag = snapshot.parent.parent / "refs" / _DEFAULT_TAG
        with contextlib.suppress(OSError):
            cached_tag.unlink()
    return snapshot


def _find_cached_snapshot(hub: Any, repo_id: str, requested_revision: str, download: Callable[..., str]) -> Path:
    api = hub.HfApi()
    revisions = [requested_revision] if requested_revision else [_DEFAULT_TAG, "main"]
    for revision in revisions:
        try:
            resolved = api.resolve_revision(repo_id, repo_type="dataset", revision=revision, local_files_only=True)
            return Path(download(revision=resolved, local_files_only=True))
        except hub.errors.RevisionResolutionError:
            continue
        except hub.errors.LocalEntryNotFoundError:
            # The revision is known but its files are incomplete, and another revision would be other data.
            break
    raise UsageError(f"The Hub's cache holds no whole copy of {repo_id}. Unset HF_HUB_OFFLINE to fetch the dataset.")
