"""Runs inside the guest, and serves one request per connection: a line of JSON each way."""

import base64
import contextlib
import hmac
import json
import os
import pwd
import signal
import socketserver
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PORT = 7000
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def run(script: str, user: str, folder: str, stdin: str, timeout: float) -> dict[str, object]:
    account = pwd.getpwnam(user)
    process = subprocess.Popen(
        ["/bin/bash", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=folder,
        env={"PATH": PATH, "HOME": account.pw_dir, "USER": user, "LANG": "C.UTF-8"},
        user=account.pw_uid,
        group=account.pw_gid,
        extra_groups=[],
        start_new_session=True,
    )
    try:
        stdout, stderr = process.communicate(base64.b64decode(stdin), timeout)
    except subprocess.TimeoutExpired as expired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        stdout, stderr = expired.stdout or b"", expired.stderr or b""
        return {"status": None, "stdout": encode(stdout), "stderr": encode(stderr)}
    return {"status": process.returncode, "stdout": encode(stdout), "stderr": encode(stderr)}


def read(path: str) -> str | None:
    try:
        return encode(Path(path).read_bytes())
    except FileNotFoundError:
        return None


def write(path: str, data: str, mode: int) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(base64.b64decode(data))
    Path(path).chmod(mode)


def make_folder(path: str, user: str) -> None:
    account = pwd.getpwnam(user)
    Path(path).mkdir()
    os.chown(path, account.pw_uid, account.pw_gid)


def appears(path: str, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not os.path.lexists(path):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True


OPERATIONS: tuple[Callable[..., object], ...] = (run, read, write, make_folder, appears)


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        token = Path(__file__).with_name("token").read_bytes()
        if not hmac.compare_digest(self.rfile.readline(len(token) + 1).strip(), token):
            return
        request: dict[str, Any] = json.loads(self.rfile.readline())
        operation = next(each for each in OPERATIONS if each.__name__ == request["operation"])
        try:
            reply = {"value": operation(**request["arguments"])}
        except (OSError, KeyError) as error:
            reply = {"error": repr(error)}
        self.wfile.write(json.dumps(reply).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512


if __name__ == "__main__":
    Server(("", PORT), Handler).serve_forever()
