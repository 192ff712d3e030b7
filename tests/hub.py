"""A stand-in for the Hub on loopback. It answers what huggingface_hub asks when it uses Git LFS."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = r"(?P<name>[\w.-]+/[\w.-]+)"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_large(path):
    return path.endswith((".parquet", ".mp4", ".h5", ".png"))


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.repos, self.objects = f"http://127.0.0.1:{self.server_port}", {}, {}
        self.uploads, self.uploads_allowed, self.unknown = [], float("inf"), []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def route(self):
        self.body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), unquote(urlsplit(self.path).path)
        for method, pattern, answer in [
            ("POST", "/api/repos/create", self.create),
            ("POST", "/api/validate-yaml", lambda: self.send({})),
            ("PUT", "/objects/(?P<oid>.*)", self.store),
            ("GET", rf"/api/datasets/{REPO}(/revision/(?P<revision>.*))?", self.describe),
            ("GET", rf"/api/datasets/{REPO}/tree/(?P<revision>[^/]*)", self.tree),
            ("POST", rf"/api/datasets/{REPO}/preupload/main", self.preupload),
            ("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch", self.batch),
            ("POST", rf"/api/datasets/{REPO}/commit/main", self.commit),
            ("POST", rf"/api/datasets/{REPO}/tag/(?P<revision>.*)", self.tag),
            ("DELETE", rf"/api/datasets/{REPO}/tag/(?P<revision>.*)", self.untag),
            ("GET HEAD", rf"/datasets/{REPO}/resolve/(?P<revision>[^/]*)/(?P<path>.*)", self.resolve),
        ]:
            if self.command in method and (match := re.fullmatch(pattern, path)):
                parts = {key: value for key, value in match.groupdict().items() if value}
                self.name = parts.pop("name", None)
                self.repo = self.server.repos.get(self.name)
                is_known = self.headers.get("Authorization") == "Bearer token"
                if self.name and (not self.repo or (self.repo.private and not is_known)):
                    return self.send({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
                if "revision" in parts and parts["revision"] not in self.repo.refs | self.repo.commits:
                    return self.send({"error": "Revision not found"}, 404, {"X-Error-Code": "RevisionNotFound"})
                with self.server.lock:
                    return answer(**parts)
        self.server.unknown.append((self.command, path))
        return self.send({"error": "Not found"}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = route  # noqa: N815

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
        name, status = f"{asked['organization']}/{asked['name']}", 200
        if name in self.server.repos:
            status = 409
        self.server.repos.setdefault(name, Repo(asked.get("visibility") == "private" or bool(asked.get("private"))))
        return self.send({"url": f"{self.server.url}/datasets/{name}"}, status)

    def describe(self, revision="main"):
        self.send({"id": self.name, "private": self.repo.private, "sha": self.repo.refs.get(revision, revision)})

    def tree(self, revision):
        files = self.repo.files(revision).items()
        self.send([{"type": "file", "path": path, "size": len(each), "oid": blob_id(each)} for path, each in files])

    def preupload(self):
        def verdict(path):
            stored = self.repo.files().get(path)
            oid = stored and (hashlib.sha256(stored).hexdigest() if is_large(path) else blob_id(stored))
            return {
                "path": path,
                "uploadMode": "lfs" if is_large(path) else "regular",
                "shouldIgnore": False,
                "oid": oid,
            }

        self.send({"files": [verdict(each["path"]) for each in json.loads(self.body)["files"]]})

    def batch(self):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.objects:
                each["actions"] = {"upload": {"href": f"{self.server.url}/objects/{each['oid']}"}}
        self.send({"objects": objects})

    def store(self, oid):
        if len(self.server.uploads) >= self.server.uploads_allowed:
            return self.send({"error": "Quota exceeded"}, 400)
        self.server.uploads.append(oid)
        self.server.objects[oid] = self.body
        return self.send({})

    def commit(self):
        files = dict(self.repo.files())
        for key, value in (json.loads(line).values() for line in self.body.splitlines()):
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.server.objects[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        self.repo.refs["main"] = sha = f"{len(self.repo.commits):040x}"
        self.repo.commits[sha] = files
        self.send({"commitUrl": f"{self.server.url}/datasets/{self.name}/commit/{sha}", "commitOid": sha})

    def tag(self, revision):
        is_taken = (tag := json.loads(self.body)["tag"]) in self.repo.refs
        self.repo.refs.setdefault(tag, self.repo.refs[revision])
        self.send({}, 409 if is_taken else 200)

    def untag(self, revision):
        del self.repo.refs[revision]
        self.send({})

    def resolve(self, revision, path):
        content, sha = self.repo.files(revision)[path], self.repo.refs.get(revision, revision)
        self.send(content, headers={"ETag": f'"{blob_id(content)}"', "X-Repo-Commit": sha})
