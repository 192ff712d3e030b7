"""The Hugging Face Hub, as a place to read datasets from."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from manipkit.core.errors import UsageError
from manipkit.core.extras import require
from manipkit.core.paths import user_path

SCHEME = "hf://"
_LOADERS_TAG = "v3.0"


def is_on_hub(given: object) -> bool:
    return isinstance(given, str) and given.startswith(SCHEME)


def dataset_path(given: str | os.PathLike[str]) -> Path:
    """A folder, or `hf://owner/name[@revision]`, which is fetched into the Hub's cache."""
    if not is_on_hub(given):
        return user_path(given)
    repo_id, _, revision = str(given).removeprefix(SCHEME).removeprefix("datasets/").rstrip("/").partition("@")
    with talking_to_hub(f"fetch {given}") as hub:
        if not revision:
            # That is what LeRobot would load.
            with contextlib.suppress(hub.errors.RevisionNotFoundError, hub.errors.LocalEntryNotFoundError):
                return Path(hub.snapshot_download(repo_id, repo_type="dataset", revision=_LOADERS_TAG))
        return Path(hub.snapshot_download(repo_id, repo_type="dataset", revision=revision or None))


def dataset_name(root: Path) -> str:
    """In the Hub's cache, a folder is named after its commit."""
    root = root.resolve()
    if root.parent.name == "snapshots" and (repo := root.parents[1].name).startswith("datasets--"):
        return repo.removeprefix("datasets--").replace("--", "/")
    return root.name


@contextlib.contextmanager
def talking_to_hub(purpose: str) -> Iterator[Any]:
    """Gives the client library, and turns its failures into one line."""
    require("hub", "The Hub", "huggingface_hub")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import httpx2
    import huggingface_hub.errors

    errors = huggingface_hub.errors
    try:
        yield huggingface_hub
    except errors.HFValidationError as error:
        raise UsageError(f"Cannot {purpose}: {error}") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        reason = error.server_message or f"the Hub answered {status}"
        mend = "Check the name, and log in with `hf auth login`." if status in (401, 403, 404) else "Run it again."
        raise UsageError(f"Cannot {purpose}: {reason.rstrip('.')}. {mend}") from None
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, RuntimeError) as error:
        raise UsageError(f"Cannot {purpose}: {str(error).rstrip('.')}. Run it again, and it will resume.") from None
