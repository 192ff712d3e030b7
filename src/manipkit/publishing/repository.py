"""Reads and changes a dataset repository on the Hub."""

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
_PATHS_PER_QUERY = 50
_DELETIONS_PER_COMMIT = 1000
_SHA256_HEX_DIGITS = 64


class Repository:
    """The main branch of a dataset repository, at one commit. A change fails if someone else has committed since.

    Attributes:
        name: The repository's id, `owner/name`.
        url: The address of its page.
        is_private: Whether it is hidden from the public.
        commit: The hash of the commit that is read, and that the next change builds on.
        files: The client's `RepoFile` for each file, by name, as of the opening or the last upload.
        tags: The hash of the commit that each tag marks.
        branches: The hash of each branch's latest commit, as of the opening.
    """

    def __init__(self, hub: Any, repo_id: str, public: bool) -> None:
        """Open the repository, and create it if it does not exist.

        Args:
            hub: The `huggingface_hub` module, from `hub_client`.
            repo_id: The repository's id, `owner/name`.
            public: Whether a new repository is public. An existing one stays as it is.
        """
        self.name = repo_id
        self._hub = hub
        self._api = hub.HfApi()
        self._repo_args = {"repo_id": repo_id, "repo_type": "dataset"}

        self.url = str(self._api.create_repo(**self._repo_args, private=not public, exist_ok=True))
        info = self._api.repo_info(**self._repo_args)
        self.is_private = bool(info.private)
        self.commit: str = info.sha
        self.files = self._list_files()

        refs = self._api.list_repo_refs(**self._repo_args)
        self.tags: dict[str, str] = {ref.name: ref.target_commit for ref in refs.tags}
        self.branches: dict[str, str] = {ref.name: ref.target_commit for ref in refs.branches}

    def has_same_content(self, name: str, path: Path) -> bool:
        """Tell whether the repository's file `name` equals the local file at `path`, by comparing hashes."""
        entry = self.files.get(name)
        if entry is None or entry.size != path.stat().st_size:
            return False

        # The Hub stores a file in Git LFS, in Xet or in Git itself, and each has a different hash.
        if entry.lfs and entry.lfs.sha256 == sha256_of(path):
            return True
        if entry.xet_hash and find_spec("hf_xet"):
            return entry.xet_hash == _xet_hash(path)
        if entry.lfs or entry.xet_hash:
            return False
        algorithm = "sha256" if len(entry.blob_id) == _SHA256_HEX_DIGITS else "sha1"
        return entry.blob_id == _git_blob_id(path, algorithm)

    def edited_by_others(self, names: Iterable[str]) -> set[str]:
        """Pick, from `names`, the files whose last change was not made by `publish`."""
        edited = set()
        for batch in batched(names, _PATHS_PER_QUERY):
            entries = self._api.get_paths_info(**self._repo_args, paths=batch, revision=self.commit, expand=True)
            for entry in entries:
                # A long upload adds "(part 2)" and so on to the title.
                if not entry.last_commit or not entry.last_commit.title.startswith(_COMMIT_TITLE):
                    edited.add(entry.path)
        return edited

    def download(self, name: str, folder: Path) -> None:
        """Download one file to `folder / name`."""
        self._api.hf_hub_download(**self._repo_args, filename=name, revision=self.commit, local_dir=folder)

    def delete_files(self, names: Iterable[str]) -> None:
        """Remove files from the main branch. They stay in its history."""
        for batch in batched(names, _DELETIONS_PER_COMMIT):
            new_commit = self._api.create_commit(
                **self._repo_args,
                operations=[self._hub.CommitOperationDelete(name, is_folder=False) for name in batch],
                commit_message="Remove files that the dataset no longer has",
                parent_commit=self.commit,
            )
            self.commit = new_commit.oid

    def upload(self, folder: Path, names: Collection[str]) -> None:
        """Upload `folder`, which holds the files `names` and no others.

        Raises:
            UsageError: The Hub rejected a file's content, or ignored a file.
        """
        try:
            new_commit = self._api.upload_folder(
                **self._repo_args, folder_path=folder, commit_message=_COMMIT_TITLE, parent_commit=self.commit
            )
        except self._hub.errors.HfHubHTTPError:
            # Some of these are also a ValueError, and `hub_client` explains them better.
            raise
        except ValueError as error:
            # The Hub checks a card's front matter, for example.
            reason = " ".join(str(error).split())
            raise UsageError(f"Cannot publish {self.name}: {reason}") from None
        self.commit = new_commit.oid
        self.files = self._list_files()

        ignored = sorted(set(names) - self.files.keys())
        if ignored:
            raise UsageError(
                f"The Hub did not take {ignored[0]}. If the .gitignore of {self.name} names that file, remove the "
                "line. Then publish again."
            )

    def delete_tag(self, tag: str) -> None:
        """Remove a tag, if the repository has it."""
        if tag in self.tags:
            self._api.delete_tag(**self._repo_args, tag=tag)
            del self.tags[tag]

    def move_tag(self, tag: str) -> None:
        """Put a tag on the latest commit."""
        if self.tags.get(tag) != self.commit:
            self.delete_tag(tag)
            self._api.create_tag(**self._repo_args, tag=tag, revision=self.commit)
            self.tags[tag] = self.commit

    def _list_files(self) -> dict[str, Any]:
        entries = self._api.list_repo_tree(**self._repo_args, revision=self.commit, recursive=True)
        return {entry.path: entry for entry in entries if isinstance(entry, self._hub.RepoFile)}


def _xet_hash(path: Path) -> str:
    from hf_xet import hash_files  # type: ignore[import-untyped]

    (file_info,) = hash_files([str(path)])
    return file_info.hash


def _git_blob_id(path: Path, algorithm: str) -> str:
    content = path.read_bytes()
    header = b"blob %d\0" % len(content)
    return hashlib.new(algorithm, header + content, usedforsecurity=False).hexdigest()
