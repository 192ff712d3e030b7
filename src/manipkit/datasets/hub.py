"""The Hugging Face Hub, as a place to read datasets from."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from manipkit.files.paths import user_path
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require

SCHEME = "hf://"
VERSION_TAGS = ("v2.0", "v2.1", "v3.0")
"""The tags by which LeRobot loads a dataset, from the oldest format to the newest."""
_LOADERS_TAG = VERSION_TAGS[-1]
_COMMIT_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def is_on_hub(given: object) -> bool:
    """Tell whether `given` names a repository, and not a folder."""
    return isinstance(given, str) and given.startswith(SCHEME)


def repository_name(given: str) -> str:
    """Reduce `hf://owner/name` or `hf://datasets/owner/name` to `owner/name`."""
    return given.removeprefix(f"{SCHEME}datasets/").removeprefix(SCHEME).rstrip("/")


def dataset_path(given: str | os.PathLike[str]) -> Path:
    """Find a dataset's folder. `hf://owner/name[@revision]` is fetched into the Hub's cache."""
    if not is_on_hub(given):
        return user_path(given)
    repo_id, _, revision = repository_name(str(given)).partition("@")
    with talking_to_hub(f"fetch {given}") as hub:
        if _COMMIT_HASH.fullmatch(revision):
            # A commit never changes, so a cached copy of it is as good as the Hub's.
            return Path(hub.HfApi().snapshot_download(repo_id, repo_type="dataset", revision=revision))
        if hub.constants.is_offline_mode():
            return _cached_snapshot(hub, repo_id, revision)
        return _current_snapshot(hub, repo_id, revision)


def _current_snapshot(hub: Any, repo_id: str, revision: str) -> Path:
    """Fetch what the Hub holds now. Left to itself, the client answers any failure with whatever it has cached."""
    api = hub.HfApi()
    lacks_tag = False
    try:
        info = api.repo_info(repo_id, repo_type="dataset", revision=revision or _LOADERS_TAG)
        revision = revision or _LOADERS_TAG
    except hub.errors.RevisionNotFoundError:
        if revision:
            raise
        lacks_tag = True
        revision = "main"
        info = api.repo_info(repo_id, repo_type="dataset", revision=revision)

    # Fetching by name, and not by commit, lets the cache find the snapshot again offline.
    snapshot = Path(api.snapshot_download(repo_id, repo_type="dataset", revision=revision))
    if snapshot.name != info.sha:
        raise UsageError(f"The Hub stopped answering, or {repo_id} changed, while it was being fetched. Run it again.")
    if lacks_tag:
        # The cache never forgets a tag by itself, and offline that tag would lead to the old data.
        with contextlib.suppress(OSError):
            (snapshot.parents[1] / "refs" / _LOADERS_TAG).unlink()
    return snapshot


def _cached_snapshot(hub: Any, repo_id: str, revision: str) -> Path:
    api = hub.HfApi()
    for candidate in [revision] if revision else [_LOADERS_TAG, "main"]:
        try:
            cached = api.resolve_revision(repo_id, repo_type="dataset", revision=candidate, local_files_only=True)
            return Path(api.snapshot_download(repo_id, repo_type="dataset", revision=cached, local_files_only=True))
        except hub.errors.RevisionResolutionError:
            continue
        except hub.errors.LocalEntryNotFoundError:
            break
    raise UsageError(f"The cache holds no whole copy of {repo_id}. Unset HF_HUB_OFFLINE to fetch it.")


def dataset_name(root: Path) -> str:
    """Name a dataset after its folder, or after its repository if the folder is a snapshot in the Hub's cache."""
    root = root.resolve()
    if root.parent.name == "snapshots" and root.parents[1].name.startswith("datasets--"):
        return root.parents[1].name.removeprefix("datasets--").replace("--", "/")
    return root.name


@contextlib.contextmanager
def talking_to_hub(purpose: str) -> Iterator[Any]:
    """Give the client library, and turn its failures into one line."""
    require("hub", "The Hub", "huggingface_hub")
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
        status = error.response.status_code
        reason = error.server_message or f"the Hub answered {status}"
        fix = "Check the name, and log in with `hf auth login`." if status in (401, 403, 404) else "Run it again."
        raise UsageError(f"Cannot {purpose}: {reason.rstrip('.')}. {fix}") from None
    except errors.OfflineModeIsEnabled:
        raise UsageError(f"Cannot {purpose} offline. Unset HF_HUB_OFFLINE.") from None
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, ConnectionError, RuntimeError) as error:
        raise UsageError(f"Cannot {purpose}: {str(error).rstrip('.')}. Run it again, and it will resume.") from None
