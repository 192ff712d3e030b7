"""A stand-in for the Hub on loopback. It answers what huggingface_hub asks, over Xet and over Git LFS.

For Xet, it sends the client to a store in a local folder, which hf_xet itself reads and writes.
"""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = r"(?P<name>[\w.-]+/[\w.-]+)"
FIRST_COMMIT = "0" * 40
FAR_FUTURE = 2**33


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {FIRST_COMMIT: {}})
    refs: dict = field(default_factory=lambda: {"main": FIRST_COMMIT})
    last_titles: dict = field(default_factory=dict)
    """For each file, the title of the commit that last changed it."""

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]

    def commit(self, changes, title="Edit in the browser"):
        """Change the main branch. A file whose content is None is deleted."""
        files = self.files() | changes
        sha = f"{len(self.commits):040x}"
        self.commits[sha] = {path: content for path, content in files.items() if content is not None}
        self.refs["main"] = sha
        self.last_titles.update(dict.fromkeys(changes, title))
        return sha


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_large(path):
    return path.endswith((".parquet", ".mp4", ".h5", ".png", ".ply", ".mjz"))


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.uses_xet = True
        self.xet = XetStore(folder)
        self.lfs_objects = {}
        self.lfs_uploads = []
        self.lfs_uploads_allowed = float("inf")
        self.outage = None  # A pattern of the paths that get a 503.
        self.answers_before_outage = 0
        self.ignored = []  # As by a repository's .gitignore.
        self.unknown = []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class XetStore:
    def __init__(self, folder):
        self.url = f"local://{folder}"
        self.hashes = {}
        """The Xet hash of each content that was uploaded."""

    def read(self, xet_hash, size):
        import hf_xet
        from huggingface_hub.utils._xet import get_xet_session

        access = {"endpoint": self.url, "token": "token", "token_expiry_unix_secs": FAR_FUTURE}
        group = get_xet_session().new_download_stream_group(**access)
        content = b"".join(group.download_stream(hf_xet.XetFileInfo(xet_hash, size)))
        self.hashes[content] = xet_hash
        return content


class Handler(BaseHTTPRequestHandler):
    def route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        if self.server.outage and re.search(self.server.outage, path):
            self.server.answers_before_outage -= 1
            if self.server.answers_before_outage < 0:
                return self.send({"error": "Service unavailable"}, 503)
        for method, pattern, answer in [
            ("POST", "/api/repos/create", self.create),
            ("POST", "/api/validate-yaml", self.check_card),
            ("PUT", "/objects/(?P<oid>.*)", self.store),
            ("GET", rf"/api/(datasets|models)/{REPO}(/revision/(?P<revision>.*))?", self.describe),
            ("GET", rf"/api/datasets/{REPO}/refs", self.list_refs),
            ("GET", rf"/api/(datasets|models)/{REPO}/tree/(?P<revision>[^/]*)", self.tree),
            ("POST", rf"/api/datasets/{REPO}/paths-info/(?P<revision>[^/]*)", self.paths_info),
            ("GET", rf"/api/(datasets|models)/{REPO}/xet-(read|write)-token/.*", self.xet_token),
            ("POST", rf"/api/datasets/{REPO}/preupload/main", self.preupload),
            ("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch", self.batch),
            ("POST", rf"/api/datasets/{REPO}/commit/main", self.commit),
            ("POST", rf"/api/datasets/{REPO}/tag/(?P<revision>.*)", self.tag),
            ("DELETE", rf"/api/datasets/{REPO}/tag/(?P<revision>.*)", self.untag),
            ("GET HEAD", rf"(/datasets)?/{REPO}/resolve/(?P<revision>[^/]*)/(?P<path>.*)", self.resolve),
        ]:
            match = re.fullmatch(pattern, path)
            if match and self.command in method:
                return self.answer(answer, {key: value for key, value in match.groupdict().items() if value})
        self.server.unknown.append((self.command, path))
        return self.send({"error": "Not found"}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = route  # noqa: N815

    def answer(self, answer, parts):
        self.name = parts.pop("name", None)
        self.repo = self.server.repos.get(self.name)
        is_known = self.headers.get("Authorization") == "Bearer token"
        if self.name and (not self.repo or (self.repo.private and not is_known)):
            return self.send({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        if "revision" in parts and parts["revision"] not in self.repo.refs | self.repo.commits:
            return self.send({"error": "Revision not found"}, 404, {"X-Error-Code": "RevisionNotFound"})
        with self.server.lock:
            return answer(**parts)

    def send(self, content, status=200, headers=()):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *arguments):
        pass

    def create(self):
        if self.headers.get("Authorization") != "Bearer token":
            return self.send({"error": "Invalid username or password."}, 401)
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(asked.get("visibility") == "private" or bool(asked.get("private"))))
        return self.send({"url": f"{self.server.url}/datasets/{name}"}, status)

    def check_card(self):
        if "license: unheard-of" in json.loads(self.body)["content"]:
            return self.send({"errors": [{"message": "Unknown license"}]}, 400)
        return self.send({})

    def describe(self, revision="main"):
        self.send({"id": self.name, "private": self.repo.private, "sha": self.repo.refs.get(revision, revision)})

    def list_refs(self):
        refs = {"branches": [], "tags": [], "converts": []}
        for name, sha in self.repo.refs.items():
            kind = "tags" if name.startswith("v") else "branches"
            refs[kind].append({"name": name, "ref": name, "targetCommit": sha})
        self.send(refs)

    def entry(self, path, content):
        entry = {"type": "file", "path": path, "size": len(content), "oid": blob_id(content)}
        if is_large(path):
            entry["oid"] = blob_id(b"A pointer to " + content)
            entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
            entry["xetHash"] = self.server.xet.hashes.get(content)
        return entry

    def tree(self, revision):
        self.send([self.entry(path, content) for path, content in self.repo.files(revision).items()])

    def paths_info(self, revision):
        entries = [self.entry(path, self.repo.files(revision)[path]) for path in parse_qs(self.body.decode())["paths"]]
        for entry in entries:
            title = self.repo.last_titles[entry["path"]]
            entry["lastCommit"] = {"id": FIRST_COMMIT, "title": title, "date": "2026-01-01T00:00:00.000Z"}
        self.send(entries)

    def xet_token(self):
        url = self.server.xet.url
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "token", "X-Xet-Token-Expiration": FAR_FUTURE}
        self.send({"casUrl": url, "accessToken": "token", "exp": FAR_FUTURE}, headers=headers)

    def preupload(self):
        verdicts = []
        for file in json.loads(self.body)["files"]:
            path = file["path"]
            mode = "regular"
            if is_large(path):
                mode = "xet" if self.server.uses_xet else "lfs"
            verdicts.append({"path": path, "uploadMode": mode, "shouldIgnore": path in self.server.ignored})
        self.send({"files": verdicts})

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.lfs_objects:
                each["actions"] = {"upload": {"href": f"{self.server.url}/objects/{each['oid']}"}}
        self.send({"objects": objects})

    def store(self, oid):
        if len(self.server.lfs_uploads) >= self.server.lfs_uploads_allowed:
            return self.send({"error": "Quota exceeded"}, 400)
        self.server.lfs_uploads.append(oid)
        self.server.lfs_objects[oid] = self.body
        return self.send({})

    def commit(self):
        header, *operations = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", self.repo.refs["main"]) != self.repo.refs["main"]:
            return self.send({"error": "A commit has happened since"}, 412)
        changes = {each["value"]["path"]: self.content_of(each["key"], each["value"]) for each in operations}
        sha = self.repo.commit(changes, header["value"]["summary"])
        return self.send({"commitUrl": f"{self.server.url}/datasets/{self.name}/commit/{sha}", "commitOid": sha})

    def content_of(self, kind, file):
        if kind == "deletedFile":
            return None
        if kind == "file":
            return base64.b64decode(file["content"])
        if file["algo"] == "xet":
            return self.server.xet.read(file["oid"], file["size"])
        return self.server.lfs_objects[file["oid"]]

    def tag(self, revision):
        tag = json.loads(self.body)["tag"]
        status = 409 if tag in self.repo.refs else 200
        self.repo.refs.setdefault(tag, self.repo.refs.get(revision, revision))
        self.send({}, status)

    def untag(self, revision):
        del self.repo.refs[revision]
        self.send({})

    def resolve(self, revision, path):
        content = self.repo.files(revision)[path]
        sha = self.repo.refs.get(revision, revision)
        self.send(content, headers={"ETag": f'"{blob_id(content)}"', "X-Repo-Commit": sha})
