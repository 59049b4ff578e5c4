"""The Hub on 127.0.0.1, for the real clients, and as strict as the real one is reported to be.

- `resolve` redirects a large file to a second host, the CDN. A Range sent to `resolve` is signed into that redirect.
- It redirects a text file to /api/resolve-cache, which answers with gzip and ignores the Range if the client lets it.
- API and `resolve` calls are rate limited, in fixed windows.
- Listings are paged, and their Link headers name another host, as a mirror's do. Nothing answers there.
- With `xet`, large files are offered through Xet too.
- It takes uploads into a repo that has been published, and `uploaded` has every file that was sent.

`python -m tests.loopback` serves folders for the benchmarks.
"""

import argparse
import base64
import gzip
import hashlib
import json
import math
import re
import socket
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = r"(?P<repo>[^/]+/[^/]+)"
FILE = r"(?P<revision>[^/]+)/(?P<name>.+)"
ROUTES = {
    "token": rf"/api/datasets/{REPO}/xet-read-token/(?P<revision>\w+)",
    "upload": rf"/api/datasets/{REPO}/(?P<verb>preupload|commit)/(?P<revision>[^/]+)",
    "lfs_batch": rf"/datasets/{REPO}\.git/info/lfs/objects/batch",
    "lfs": r"/lfs/(?P<name>\w+)",
    "validate": r"/api/validate-yaml",
    "api": rf"/api/datasets/{REPO}(?:/(?P<verb>revision|tree|paths-info)/(?P<revision>[^/]+)(?:/(?P<name>.*))?)?",
    "resolve": rf"/datasets/{REPO}/resolve/{FILE}",
    "text": rf"/api/resolve-cache/datasets/{REPO}/{FILE}",
    "cdn": rf"/cdn/{REPO}/{FILE}",
    "xet": r"/(?P<verb>v1/reconstructions|xorb)/(?P<name>\w+)",
    "other": r".*",
}
BUCKETS = {"api": "api", "resolve": "resolvers", "text": "resolvers"}
TEXT = (".json", ".jsonl", ".txt", ".md")
XET_CHUNK = 1 << 16


def _sha(text):
    return hashlib.sha1(text.encode()).hexdigest()


def _entry(root, path):
    name = path.relative_to(root).as_posix()
    if path.is_dir():
        return {"type": "directory", "oid": _sha(name), "size": 0, "path": name}
    status = path.stat()
    return {"type": "file", "size": status.st_size, "path": name, **_hashes(path, status.st_size, status.st_ctime_ns)}


@cache
def _hashes(path, size, changed):
    """Text is in Git itself. Any other file is in LFS, and Git has a pointer to it."""
    if path.suffix in TEXT:
        return {"oid": hashlib.sha1(b"blob %d\0" % size + path.read_bytes()).hexdigest()}
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"oid": _sha(digest), "lfs": {"oid": digest, "size": size, "pointerSize": 130}}


@cache
def _tree(commit, root, folder, recursive):
    return [_entry(root, path) for path in sorted(folder.rglob("*") if recursive else folder.iterdir())]


class Request(BaseHTTPRequestHandler):
    """A hook may use `kind`, `repo`, `name`, `command`, `headers` and `reply`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.hub = self.server.hub
        with self.hub.lock:
            self.hub.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def begin(self, status, length, headers):
        self.answered = True
        if self.kind:
            sent = 0 if self.command == "HEAD" else length
            asked = {"token": self.headers.get("Authorization"), "range": self.headers.get("Range")}
            self.hub.log.append(
                {"kind": self.kind, "path": unquote(self.path), "status": status, "bytes": sent} | asked
            )
        self.send_response(status)
        for key, value in {**self.limit, **headers, "Content-Length": length}.items():
            self.send_header(key, str(value))
        self.end_headers()

    def reply(self, status, value=b"", headers=None):
        """`value` is bytes or JSON."""
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.begin(status, len(body), {"Content-Type": "application/json", **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self, status, code, **headers):
        self.reply(status, {"error": code}, {"X-Error-Code": code, **headers})

    def route(self):
        hub, url = self.hub, urlsplit(self.path)
        self.kind, self.limit, self.answered = None, {}, False
        self.body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if url.path == "/reset":
            hub.windows.clear()
            return self.reply(200, hub.reset())
        self.kind, found = next((kind, m) for kind, path in ROUTES.items() if (m := re.fullmatch(path, url.path)))
        self.repo, self.verb, revision, name = map(found.groupdict().get, ("repo", "verb", "revision", "name"))
        self.name = unquote(name or "")
        time.sleep(hub.latency)
        if hook := hub.hook:
            hook(self)
        if self.answered:
            return
        if self.kind in BUCKETS and not self.admitted(BUCKETS[self.kind]):
            self.reply(429)
        elif not self.repo or self.found(revision):
            getattr(self, f"answer_{self.kind}")()

    do_GET = do_HEAD = do_POST = do_PUT = route

    def admitted(self, bucket):
        (quota, seconds), now = self.hub.rates[bucket], time.monotonic()
        with self.hub.lock:
            end, used = self.hub.windows.get(bucket, (now, 0))
            if now >= end:
                end, used = now + seconds, 0
            self.hub.windows[bucket] = end, used + 1
        self.limit = {"RateLimit": f'"{bucket}";r={max(0, quota - used - 1)};t={math.ceil(end - now)}'}
        return used < quota

    def found(self, revision):
        """Whether the repo, the revision and the path exist and may be read. If not, the request has been answered."""
        hub, repo, token = self.hub, self.repo, self.headers.get("Authorization")
        self.commit = hub.main.get(repo) if revision in (None, "main") else revision
        if repo in hub.renamed:
            self.reply(307, b"", {"Location": self.path.replace(repo, hub.renamed[repo])})
        elif repo not in hub.main:
            self.refuse(404, "RepoNotFound") if token else self.reply(401)
        elif self.kind not in ("api", "cdn") and repo in hub.gated and token != f"Bearer {hub.gated[repo]}":
            self.refuse(403 if token else 401, "GatedRepo")
        elif self.commit not in hub.commits:
            self.refuse(404, "RevisionNotFound")
        else:
            self.root = hub.commits[self.commit]
            self.file = self.root / self.name
            exists = self.file.exists() if self.kind in ("api", "token", "upload", "lfs_batch") else self.file.is_file()
            if ".." in self.file.parts or not exists:
                self.refuse(404, "EntryNotFound", **{"X-Repo-Commit": self.commit})
        return not self.answered

    def answer_other(self):
        self.reply(404)

    def answer_validate(self):
        self.reply(200, {})

    def answer_lfs_batch(self):
        blobs = json.loads(self.body)["objects"]
        for blob in blobs:
            blob["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{blob['oid']}"}}
        self.reply(200, {"transfer": "basic", "objects": blobs})

    def answer_lfs(self):
        self.hub.uploaded[self.name] = self.body
        self.reply(200)

    def answer_upload(self):
        hub = self.hub
        if self.verb == "preupload":
            files = json.loads(self.body)["files"]
            for file in files:
                file.update(uploadMode="regular" if file["path"].endswith(TEXT) else "lfs", shouldIgnore=False)
            return self.reply(200, {"files": files})
        for change in map(json.loads, self.body.splitlines()):
            if change["key"] in ("file", "lfsFile"):
                value = change["value"]
                data = base64.b64decode(value["content"]) if change["key"] == "file" else hub.uploaded[value["oid"]]
                hub.uploaded[value["path"]], file = data, self.root / value["path"]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
        commit = hub.main[hub.publish(self.root, self.repo)]
        self.reply(200, {"commitUrl": f"{hub.url}/datasets/{self.repo}/commit/{commit}", "commitOid": commit})

    def answer_api(self):
        hub, root = self.hub, self.root
        if self.verb == "tree":
            recursive, start = self.query.get("recursive", ""), int(self.query.get("cursor", 0))
            entries = _tree(self.commit, root, self.file, recursive.lower() in ("true", "1"))
            following = f"{hub.link_origin}{urlsplit(self.path).path}?recursive={recursive}&cursor={start + hub.page}"
            link = {"Link": f'<{following}>; rel="next"'} if start + hub.page < len(entries) else {}
            return self.reply(200, entries[start : start + hub.page], link)
        if self.verb == "paths-info":
            asked = json.loads(self.body) if self.body.startswith(b"{") else parse_qs(self.body.decode())
            return self.reply(200, [_entry(root, root / name) for name in asked["paths"] if (root / name).exists()])
        info = {"id": self.repo, "sha": self.commit, "private": False, "gated": False, "tags": []}
        if "expand" not in self.query:
            entries = _tree(self.commit, root, root, True)
            info["siblings"] = [{"rfilename": entry["path"]} for entry in entries if entry["type"] == "file"]
        self.reply(200, info)

    def about_file(self):
        return {
            "X-Repo-Commit": self.commit,
            "ETag": f'"{_sha(f"{self.commit}{self.file}")}"',
            "Accept-Ranges": "bytes",
        }

    def answer_resolve(self):
        hub, size, headers = self.hub, self.file.stat().st_size, self.about_file()
        place = f"{self.repo}/{self.commit}/{quote(self.name)}"
        if size < hub.redirect_from:
            return self.send_file()
        headers["X-Linked-Etag"] = headers["ETag"]
        if self.file.suffix in TEXT:
            return self.reply(307, b"", headers | {"Location": f"/api/resolve-cache/datasets/{place}"})
        signed = self.headers.get("Range", "none" if hub.bind_every_redirect else "any")
        headers["Location"] = f"{hub.cdn}/cdn/{place}?signature={hub.signature}&range={quote(signed)}"
        if hub.xet:
            headers["X-Xet-Hash"] = hashlib.sha256(place.encode()).hexdigest()
            headers["X-Xet-Refresh-Route"] = f"{hub.url}/api/datasets/{self.repo}/xet-read-token/{self.commit}"
            hub.xet_files[headers["X-Xet-Hash"]] = self.file
        self.reply(302, b"", headers | {"X-Linked-Size": size})

    def answer_text(self):
        if "gzip" in self.headers.get("Accept-Encoding", "") and self.file.stat().st_size > 1000:
            packed = gzip.compress(self.file.read_bytes(), 1)
            return self.reply(200, packed, self.about_file() | {"Content-Encoding": "gzip"})
        self.send_file()

    def answer_cdn(self):
        right_range = self.query.get("range") in ("any", self.headers.get("Range", "none"))
        if self.query.get("signature") != str(self.hub.signature) or not right_range:
            return self.reply(403)
        self.send_file()

    def send_file(self):
        hub, size, headers = self.hub, self.file.stat().st_size, self.about_file()
        with hub.lock:
            fault = hub.faults.popleft() if hub.faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.reply(fault, b"", {"RateLimit": '"resolvers";r=0;t=1'} if fault == 429 else {})
        start, stop, status = 0, size, 200
        if fault != "whole" and (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, stop, status = int(span[1]) + (fault == "shifted"), min(size, int(span[2] or size) + 1), 206
            if start >= stop:
                return self.reply(416, b"", {"Content-Range": f"bytes */{size}"})
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        count = (stop - start) // 2 if fault in ("drop", "stall", "short") else stop - start
        self.begin(status, count if fault == "short" else stop - start, headers)
        if self.command != "HEAD" and count:
            with self.file.open("rb") as file:
                self.connection.sendfile(file, start, count)
        time.sleep(3 * (fault == "stall"))
        self.close_connection = self.close_connection or fault in ("drop", "stall")

    def answer_token(self):
        url, expiry = self.hub.cdn, int(time.time()) + 3600
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "xet_token", "X-Xet-Token-Expiration": expiry}
        self.reply(200, {"casUrl": url, "accessToken": "xet_token", "exp": expiry}, headers)

    def answer_xet(self):
        """Each file is one xorb: its chunks, uncompressed, each behind a header that gives its length twice."""
        data = self.hub.xet_files[self.name].read_bytes()
        chunks = [data[at : at + XET_CHUNK] for at in range(0, len(data), XET_CHUNK)]
        xorb = b"".join((len(chunk) << 8).to_bytes(4, "little") * 2 + chunk for chunk in chunks)
        if self.verb == "xorb":
            return self.reply(206, xorb, {"Content-Range": f"bytes 0-{len(xorb) - 1}/{len(xorb)}"})
        if not self.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
            return self.reply(416)
        span, url = {"start": 0, "end": len(chunks)}, f"{self.hub.cdn}/xorb/{self.name}"
        term = {"hash": self.name, "unpacked_length": len(data), "range": span}
        fetch = {"range": span, "url": url, "url_range": {"start": 0, "end": len(xorb) - 1}}
        self.reply(200, {"offset_into_first_range": 0, "terms": [term], "fetch_info": {self.name: [fetch]}})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Hub:
    """`faults` holds a status code, "drop", "stall", "short", "whole" or "shifted" for each next body of a file.

    `hook` sees each request first, and may answer it.
    """

    def __init__(self):
        self.main, self.commits, self.log, self.lock = {}, {}, [], threading.Lock()
        self.connections, self.xet_files = 0, {}
        self.calm()
        servers = [_Server(("127.0.0.1", 0), Request) for _ in range(2)]
        self.url = f"http://127.0.0.1:{servers[0].server_port}"
        self.cdn = f"http://localhost:{servers[1].server_port}"  # the client tells hosts apart by name, not by port
        self._origin = socket.socket()  # bound and not listening, so it refuses every connection
        self._origin.bind(("127.0.0.1", 0))
        self.link_origin = f"http://127.0.0.1:{self._origin.getsockname()[1]}"
        for server in servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def calm(self):
        self.latency, self.page, self.signature = 0.0, 1000, 0
        self.redirect_from = 0  # a smaller file is served by `resolve` itself
        self.bind_every_redirect = False  # then a redirect that was asked for without a Range serves none
        self.rates, self.windows = {"api": (500, 300), "resolvers": (3000, 300)}, {}  # requests, and seconds
        self.uploaded = {}
        self.faults, self.gated, self.renamed, self.hook, self.xet = deque(), {}, {}, None, False

    def publish(self, folder, repo=None):
        """Make the folder a new commit on main, and return the repo's name. Earlier commits stay readable."""
        commit = _sha(f"{folder} {time.time_ns()}")
        repo = repo or f"test/repo-{commit[:8]}"
        self.main[repo], self.commits[commit] = commit, Path(folder).resolve()
        return repo

    def reset(self):
        """The requests by kind and the bytes since the last call."""
        log, self.log = self.log, []
        return Counter(entry["kind"] for entry in log) + Counter(requests=len(log), bytes=sum(e["bytes"] for e in log))


def environment(url, home):
    """What keeps the clients on loopback and out of the user's caches. Set it before they are imported."""
    return {
        "HF_ENDPOINT": url,
        "HF_HOME": str(home),
        "HF_HUB_CACHE": f"{home}/hub",
        "HF_ASSETS_CACHE": f"{home}/assets",
        "HF_DATASETS_CACHE": f"{home}/datasets",
        "HF_TOKEN": "",
        "HF_HUB_OFFLINE": "0",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DOWNLOAD_TIMEOUT": "10",
        "HF_HUB_ETAG_TIMEOUT": "10",
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--latency", type=float, default=0.0)
    served = Hub()
    served.latency = parser.parse_args().latency
    print(served.url, flush=True)
    for line in sys.stdin:  # "org/name folder"; it ends with its parent
        name, folder = line.rstrip("\n").split(" ", 1)
        commit = served.main[served.publish(folder, name)]
        _tree(commit, served.commits[commit], served.commits[commit], True)  # so that no timed listing hashes files
        print(commit, flush=True)
