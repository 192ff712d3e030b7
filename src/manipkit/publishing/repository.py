"""A dataset repository on the Hub, as `publish` reads and changes it."""

import hashlib
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from manipkit.runtime.assets import sha256_of
from manipkit.runtime.batches import batched
from manipkit.runtime.errors import UsageError

# By this title, later runs tell the files that `publish` wrote from those that someone edited. It must never change.
_COMMIT_TITLE = "Publish the dataset"
_PATHS_A_QUERY = 50
_DELETIONS_A_COMMIT = 1000


class Repository:
    """The main branch at one commit. A change fails if someone else has committed since."""

    def __init__(self, hub: Any, repo_id: str, public: bool) -> None:
        """Open the repository. If there is none, make one, which is private unless `public` is set."""
        self.name = repo_id
        self._hub = hub
        self._api = hub.HfApi()
        self._repo = {"repo_id": repo_id, "repo_type": "dataset"}

        self.url = str(self._api.create_repo(**self._repo, private=not public, exist_ok=True))
        info = self._api.repo_info(**self._repo)
        self.is_private = bool(info.private)
        self.commit: str = info.sha
        self.files = self._list_files()

        refs = self._api.list_repo_refs(**self._repo)
        self.tags: dict[str, str] = {ref.name: ref.target_commit for ref in refs.tags}
        self.branches: dict[str, str] = {ref.name: ref.target_commit for ref in refs.branches}

    def holds(self, name: str, path: Path) -> bool:
        """Tell whether the file `name` has the content of the file at `path`. Nothing is downloaded."""
        entry = self.files.get(name)
        if entry is None or entry.size != path.stat().st_size:
            return False
        if entry.lfs and entry.lfs.sha256 == sha256_of(path):
            return True
        if entry.xet_hash and find_spec("hf_xet"):
            from hf_xet import hash_files  # type: ignore[import-untyped]

            return entry.xet_hash == hash_files([str(path)])[0].hash
        if entry.lfs or entry.xet_hash:
            return False
        algorithm = "sha256" if len(entry.blob_id) == 64 else "sha1"
        git_blob = b"blob %d\0" % entry.size + path.read_bytes()
        return entry.blob_id == hashlib.new(algorithm, git_blob, usedforsecurity=False).hexdigest()

    def edited_by_others(self, names: Iterable[str]) -> set[str]:
        """Pick the files whose last change was not made by `publish`."""
        edited = set()
        for batch in batched(names, _PATHS_A_QUERY):
            for entry in self._api.get_paths_info(**self._repo, paths=batch, revision=self.commit, expand=True):
                # A long upload adds "(part 2)" and so on to the title.
                if not entry.last_commit or not entry.last_commit.title.startswith(_COMMIT_TITLE):
                    edited.add(entry.path)
        return edited

    def download(self, name: str, folder: Path) -> None:
        """Fetch one file to `folder / name`."""
        self._api.hf_hub_download(**self._repo, filename=name, revision=self.commit, local_dir=folder)

    def delete(self, names: Iterable[str]) -> None:
        """Remove files from the main branch. They stay in its history."""
        for batch in batched(names, _DELETIONS_A_COMMIT):
            self.commit = self._api.create_commit(
                **self._repo,
                operations=[self._hub.CommitOperationDelete(name, is_folder=False) for name in batch],
                commit_message="Remove files that the dataset no longer has",
                parent_commit=self.commit,
            ).oid

    def upload(self, folder: Path, names: Collection[str]) -> None:
        """Upload `folder`, which holds the files `names` and no others."""
        try:
            self.commit = self._api.upload_folder(
                **self._repo, folder_path=folder, commit_message=_COMMIT_TITLE, parent_commit=self.commit
            ).oid
        except self._hub.errors.HfHubHTTPError:
            raise
        except ValueError as error:
            # The Hub checks a card's header, for one.
            raise UsageError(f"Cannot publish {self.name}: {' '.join(str(error).split())}") from None
        self.files = self._list_files()
        ignored = sorted(set(names) - self.files.keys())
        if ignored:
            raise UsageError(
                f"The Hub did not take {ignored[0]}. If the .gitignore of {self.name} names it, remove that line. "
                "Then run this again."
            )

    def delete_tag(self, tag: str) -> None:
        """Remove a tag, if it is there."""
        if tag in self.tags:
            self._api.delete_tag(**self._repo, tag=tag)
            del self.tags[tag]

    def move_tag(self, tag: str) -> None:
        """Put a tag on the latest commit."""
        if self.tags.get(tag) != self.commit:
            self.delete_tag(tag)
            self._api.create_tag(**self._repo, tag=tag, revision=self.commit)
            self.tags[tag] = self.commit

    def _list_files(self) -> dict[str, Any]:
        entries = self._api.list_repo_tree(**self._repo, revision=self.commit, recursive=True)
        return {entry.path: entry for entry in entries if isinstance(entry, self._hub.RepoFile)}
