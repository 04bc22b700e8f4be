"""Where things live on the host, and how long steps report their progress."""

import contextlib
import fcntl
import hashlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

SOURCE = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("HIGHWATER_CACHE", "/var/cache/highwater-tests"))
PROGRESS_SECONDS = 20
CONTROL_CODES = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*|.)|[\0-\x08\x0b-\x1f\x7f-\x9f]"
)

T = TypeVar("T")


class HarnessError(Exception):
    """The test cluster, rather than Highwater, failed."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def workspace() -> Path:
    """This checkout's builds and running guests. Checkouts share only the guests' roots."""
    path = CACHE / "work" / digest(str(SOURCE))
    path.mkdir(parents=True, exist_ok=True)
    return path


def compile_jobs() -> str:
    return os.environ.get("HIGHWATER_JOBS", str(len(os.sched_getaffinity(0))))


def say(message: str) -> None:
    print(f"==> {message}\n", end="", file=sys.stderr, flush=True)


def tail(log: Path, lines: int) -> str:
    """Without the escape sequences and other control codes of a guest's console."""
    text = CONTROL_CODES.sub("", log.read_text(errors="replace"))
    return "\n".join(text.splitlines()[-lines:])


def long_step(title: str, command: Sequence[str | Path], log: Path, limit: int = 1800) -> None:
    """Run a command with its output in `log`, showing the latest line now and then."""
    say(title)
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["timeout", str(limit), *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    while process.returncode is None:
        try:
            process.wait(PROGRESS_SECONDS)
        except subprocess.TimeoutExpired:
            say(f"{title}, {time.monotonic() - started:.0f} s: {tail(log, 1)[:70]}")
    if process.returncode != 0:
        raise HarnessError(f"{title} failed. The end of {log}:\n{tail(log, 60)}")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other harness processes away from `path` meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(path.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def poll(probe: Callable[[], T | None], what: str, timeout: float = 420, pause: float = 0.5) -> T:
    """Ask until the answer is true, and return it."""
    deadline = time.monotonic() + timeout
    while not (answer := probe()):
        if time.monotonic() > deadline:
            raise HarnessError(f"Waited {timeout:.0f} s in vain for {what}.")
        time.sleep(pause)
    return answer
