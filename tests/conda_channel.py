"""A loopback server with a conda channel of stub packages, for the tests of `install-r`."""

import hashlib
import io
import json
import select
import socket
import tarfile
import threading
from collections import Counter
from compression import zstd
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.engines.r import install
from harness.engines.r.discovery import DEFAULT_PACKAGES

DEFAULT_CONDA_PACKAGES = {f"r-{name.lower()}" for name in DEFAULT_PACKAGES}


def build_channel_files(
    rpy2_builds=(("4.3", "3.12"), ("4.5", "3.14"), ("4.5", "3.12")), fixest_r_version="4.5"
):
    """Return the files by name. `rpy2_builds` are pairs of versions of R and Python."""
    builds = [(name, "1.0", []) for name in ["r-extra", *DEFAULT_CONDA_PACKAGES - {"r-fixest"}]]
    builds += [("r-fixest", "1.0", ["r-rcpp"]), ("r-rcpp", "1.0", [f"r-base {fixest_r_version}.*"])]
    builds += [("r-old", "1.0", ["r-base <4"])]
    builds += [("r-base", f"4.{minor}.0", []) for minor in (3, 5, 6)]
    for version in ("3.12", "3.14", "3.15"):
        builds += [("python", f"{version}.0", []), ("python_abi", version, [f"python {version}.*"])]
    for index, (r_version, python_version) in enumerate(rpy2_builds):
        dependencies = [f"r-base {r_version}.*", f"python_abi {python_version}.*"]
        builds.append(("rpy2", f"3.6.{index}", dependencies))
    files, index = {}, {}
    for name, version, dependencies in builds:
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"subdir": "noarch", "depends": dependencies}
        file = f"lib/R/library/{name.removeprefix('r-')}/Meta/whole"
        paths = {"paths": [{"_path": file, "path_type": "hardlink"}], "paths_version": 1}
        members = {"info/index.json": record, "info/paths.json": paths, file: True}
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:bz2") as tar:
            for member, value in members.items():
                info, text = tarfile.TarInfo(member), json.dumps(value).encode()
                info.size = len(text)
                tar.addfile(info, io.BytesIO(text))
        content = files[file := f"{name}-{version}-0.tar.bz2"] = archive.getvalue()
        index[file] = record | {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    files["repodata.json"] = json.dumps({"info": {"subdir": "noarch"}, "packages": index}).encode()
    return files | {"repodata.json.zst": zstd.compress(files["repodata.json"])}


class ChannelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_counts[self.path] += 1
        server.requests.append(f"{self.path}\n{self.headers}")
        server.current.headers = self.headers
        content = server.files.get(self.path.partition("/conda-forge/noarch/")[2])
        response = server.on_request(self.path) or (200 if content else 404)
        is_redirect = isinstance(response, str)
        content = content if response == 200 else b""
        with suppress(ConnectionError):
            self.send_response(302 if is_redirect else response)
            if is_redirect:
                self.send_header("Location", response)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.writelines(server.split_body(self.path, content))

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.server.requests.append(f"{self.path}\n{self.headers}")
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as target, suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            peers = {target: self.connection, self.connection: target}
            while chunk := (source := select.select(peers, [], [])[0][0]).recv(65536):
                peers[source].sendall(chunk)

    def log_message(self, *arguments):
        pass


class ChannelServer(ThreadingHTTPServer):
    """Serves the channel under any path that ends in /conda-forge, so it is an HTTP proxy too.

    `on_request` may block, or return a status or a URL to redirect to. `split_body` yields the
    chunks of a response. `requests` holds the path and headers of each request.
    """

    def __init__(self, tls_context=None, **options):
        super().__init__(("127.0.0.1", 0), ChannelHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.files = build_channel_files(**options)
        self.requests, self.request_counts = [], Counter()
        self.current, self.closed = threading.local(), threading.Event()
        self.on_request, self.split_body = lambda path: None, lambda path, content: [content]
        self.url = f"http{'s' * bool(tls_context)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def require_authorization(self, expected):
        def check_header(path):
            return None if self.current.headers["Authorization"] == expected else 401

        self.on_request = check_header

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


def read_package_versions(prefix):
    return dict(path.name.rsplit("-", 2)[:2] for path in prefix.glob("conda-meta/*.json"))


def install_packages(*packages, report_progress=lambda text: None):
    prefix = install.install_r(None, packages, report_progress)
    return set(read_package_versions(prefix)) - {"python", "python_abi", "r-rcpp"}
