"""The read side of the Hub on 127.0.0.1, for the real clients: commits, paged listings, signed redirects to a second
port, tokens, a rate limit, latency and faults. `python -m tests.loopback` serves one folder for the benchmarks."""

import argparse
import hashlib
import json
import math
import re
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)(?:/(.*))?)?")
FILE = re.compile(r"/(datasets|cdn)/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def _sha(text):
    return hashlib.sha1(text.encode()).hexdigest()


def _entry(root, path):
    size = 0 if path.is_dir() else path.stat().st_size
    kind, name = "directory" if path.is_dir() else "file", path.relative_to(root).as_posix()
    return {"type": kind, "oid": _sha(f"{path}{size}"), "size": size, "path": name}


@cache
def _tree(commit, root, folder, recursive):
    return [_entry(root, path) for path in sorted(folder.rglob("*") if recursive else folder.iterdir())]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def begin(self, status, length, headers):
        if self.kind:
            sent = 0 if self.command == "HEAD" else length
            token = self.headers.get("Authorization")
            self.hub.log.append(
                {"kind": self.kind, "path": unquote(self.path), "status": status, "bytes": sent, "token": token}
            )
        self.send_response(status)
        for key, value in {**self.limit, **headers, "Content-Length": length}.items():
            self.send_header(key, str(value))
        self.end_headers()

    def reply(self, status, value=None, headers=None):
        body = b"" if value is None else json.dumps(value).encode()
        self.begin(status, len(body), {"Content-Type": "application/json", **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self, status, code, **headers):
        self.reply(status, {"error": code}, {"X-Error-Code": code, **headers})

    def route(self):
        hub = self.hub = self.server.hub
        url, self.kind, self.limit = urlsplit(self.path), None, {}
        body, query = self.rfile.read(int(self.headers.get("Content-Length") or 0)).decode(), parse_qs(url.query)
        if url.path == "/reset":
            return self.reply(200, hub.reset())
        time.sleep(hub.latency)
        if found := API.fullmatch(url.path):
            (repo, verb, revision, name), self.kind = found.groups(), "api"
        elif found := FILE.fullmatch(url.path):
            verb, repo, revision, name = found.groups()
            self.kind = "cdn" if verb == "cdn" else "resolve"
        else:
            self.kind = "other"
            return self.reply(404)
        if repo in hub.renamed:
            return self.reply(307, None, {"Location": self.path.replace(repo, hub.renamed[repo])})
        if repo not in hub.main:
            return self.refuse(401, "RepoNotFound")
        if self.kind == "cdn" and query.get("signature") != [str(hub.signature)]:
            return self.reply(403)
        if (
            self.kind == "resolve"
            and repo in hub.gated
            and self.headers.get("Authorization") != f"Bearer {hub.gated[repo]}"
        ):
            return self.refuse(401, "GatedRepo")
        commit = hub.main[repo] if revision in (None, "main") else revision
        if commit not in hub.commits:
            return self.refuse(404, "RevisionNotFound")
        root = hub.commits[commit]
        path = root / unquote(name or "")
        if ".." in path.parts or not (path.exists() if self.kind == "api" else path.is_file()):
            return self.refuse(404, "EntryNotFound", **{"X-Repo-Commit": commit})
        if self.kind == "resolve" and not self.admitted():
            return self.reply(429)
        if self.kind != "api":
            return self.send_file(path, repo, commit, name)
        if verb == "tree":
            entries = _tree(commit, root, path, query.get("recursive", [""])[0].lower() in ("true", "1"))
            start = int(query.get("cursor", [0])[0])
            following = f"{hub.url}{url.path}?recursive={query.get('recursive', [''])[0]}&cursor={start + hub.page}"
            link = {"Link": f'<{following}>; rel="next"'} if start + hub.page < len(entries) else {}
            return self.reply(200, entries[start : start + hub.page], link)
        if verb == "paths-info":
            asked = json.loads(body)["paths"] if body.startswith("{") else parse_qs(body).get("paths", [])
            return self.reply(200, [_entry(root, root / name) for name in asked if (root / name).exists()])
        info = {"id": repo, "sha": commit, "private": False, "gated": False, "tags": []}
        if "expand" not in query:
            info["siblings"] = [
                {"rfilename": e["path"]} for e in _tree(commit, root, root, True) if e["type"] == "file"
            ]
        return self.reply(200, info)

    def admitted(self):
        hub = self.hub
        if hub.rate is None:
            return True
        with hub.lock:
            if time.monotonic() >= hub.window[0]:
                hub.window = [time.monotonic() + hub.rate[1], hub.rate[0]]
            hub.window[1] -= 1
            left, wait = hub.window[1], math.ceil(hub.window[0] - time.monotonic())
        self.limit = {"RateLimit": f'"resolvers";r={max(0, left)};t={wait}'}
        return left >= 0

    def send_file(self, path, repo, commit, name):
        hub, size = self.hub, path.stat().st_size
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_sha(f"{commit}{path}")}"', "Accept-Ranges": "bytes"}
        if self.kind == "resolve" and size >= hub.redirect_from:
            target = f"{hub.cdn}/cdn/{repo}/resolve/{commit}/{quote(unquote(name))}?signature={hub.signature}"
            return self.reply(
                302, None, {**headers, "X-Linked-Size": size, "X-Linked-Etag": headers["ETag"], "Location": target}
            )
        with hub.lock:
            fault = hub.faults.popleft() if hub.faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.reply(fault, None, {"RateLimit": '"resolvers";r=0;t=1'} if fault == 429 else {})
        start, stop, status = 0, size, 200
        if fault != "whole" and (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, stop, status = int(span[1]) + (fault == "shifted"), min(size, int(span[2] or size) + 1), 206
            if start >= stop:
                return self.reply(416, None, {"Content-Range": f"bytes */{size}"})
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        count = (stop - start) // 2 if fault in ("drop", "stall", "short") else stop - start
        self.begin(status, count if fault == "short" else stop - start, headers)
        if self.command != "HEAD" and count:
            with path.open("rb") as file:
                self.connection.sendfile(file, start, count)
        time.sleep(3 * (fault == "stall"))
        self.close_connection = self.close_connection or fault in ("drop", "stall")

    do_GET = do_HEAD = do_POST = route


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Hub:
    """`faults` holds a status code, "drop", "stall", "short", "whole" or "shifted" for each next body of a file."""

    def __init__(self):
        self.main, self.commits, self.log, self.lock = {}, {}, [], threading.Lock()
        self.calm()
        servers = [_Server(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.cdn = (f"http://127.0.0.1:{server.server_port}" for server in servers)
        for server in servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def calm(self):
        self.latency, self.page, self.redirect_from, self.signature = 0.0, 1000, 1 << 12, 0
        self.rate, self.window = None, [0, 0]  # rate is (resolve calls, seconds)
        self.faults, self.gated, self.renamed = deque(), {}, {}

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
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--latency", type=float, default=0.0)
    served = Hub()
    served.latency = parser.parse_args().latency
    print(served.url, flush=True)
    for line in sys.stdin:  # "org/name folder"; it ends with its parent
        name, folder = line.rstrip("\n").split(" ", 1)
        print(served.main[served.publish(folder, name)], flush=True)
