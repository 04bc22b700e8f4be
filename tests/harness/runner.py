"""The body of tests/run: the native tests, then every guest's side by side, and one total."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from .build import build
from .guests import GUESTS
from .host import SOURCE, HarnessError, compile_jobs, long_step

UNIT_OPTIONS = """-Dtests=true -Dunity=on -Dwerror=true -Doptimization=0 -Ddebug=false
    -Dcpp_args=-g1""".split()
MOST_TRIED_AGAIN = 4


@dataclasses.dataclass(frozen=True)
class Suite:
    sanitizer: str
    target: str
    choice: str
    asan_options: str = ""


SUITES = {
    "unit": Suite(
        "-Db_sanitize=address,undefined", "meson-test-prereq", "--no-suite=threads --no-suite=leaks"
    ),
    "threads": Suite("-Db_sanitize=thread", "lifecycle", "--suite=threads"),
    # AddressSanitizer's runtime without its instrumentation: LeakSanitizer, and the heap's size.
    "leaks": Suite(
        "-Dcpp_link_args=-fsanitize=address", "lifecycle", "--suite=leaks", "quarantine_size_mb=1"
    ),
}


@dataclasses.dataclass
class Tally:
    passed: int = 0
    failures: list[str] = dataclasses.field(default_factory=list)
    unsteady: list[str] = dataclasses.field(default_factory=list)


def relay(part: str, command: list[str | Path], **environment: str) -> int:
    """Run a command, marking each line of its output with the part it belongs to."""
    with subprocess.Popen(
        command,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if line.strip():
                print(f"{part:8} | {line.rstrip()}\n", end="", flush=True)
    return process.returncode


def count_cases(output: str, succeeded: bool) -> tuple[int, int]:
    """Passed and failed cases, from Catch2's summary. Any other program is one case."""

    def number(pattern: str) -> int | None:
        match = re.search(pattern, output, re.MULTILINE)
        return int(match[1]) if match else None

    passed = number(r"^All tests passed .* (\d+) test case") or number(r"^test cases:.* (\d+) pass")
    failed = number(r"^test cases:.* (\d+) failed")
    # A sanitizer can fail the program after its last case has passed.
    return (passed or 1, 0) if succeeded else (passed or 0, failed or 1)


def native_tests(name: str) -> Tally:
    suite = SUITES[name]
    folder = SOURCE / f"build-{name}"
    folder.mkdir(exist_ok=True)
    if not (folder / "build.ninja").exists():
        long_step(
            f"Configuring the {name} tests",
            ["meson", "setup", folder, SOURCE, *UNIT_OPTIONS, suite.sanitizer],
            folder / "setup.log",
        )
    long_step(
        f"Building the {name} tests",
        ["nice", "ninja", "-C", folder, "-j", compile_jobs(), suite.target],
        folder / "build.log",
        limit=3600,
    )
    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    # Older sanitizers do not start under the wider address randomisation of newer kernels.
    options = ["--no-rebuild", "--print-errorlogs", "--timeout-multiplier=10"]
    relay(
        name,
        ["setarch", "-R", "meson", "test", "-C", folder, *options, *suite.choice.split()],
        ASAN_OPTIONS=suite.asan_options,
        UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1",
    )
    if not log.exists():
        raise HarnessError("meson ran no test.")

    tally = Tally()
    for program in map(json.loads, log.read_text().splitlines()):
        passed, failed = count_cases(program["stdout"], program["result"] == "OK")
        tally.passed += passed
        tally.failures += [program["name"]] * failed
    return tally


def cluster_tests(guest: str, *more: str) -> Tally:
    GUESTS[guest].launch()  # So that it outlasts pytest, for `try_again`.
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        cache = f"-ocache_dir={GUESTS[guest].folder}/pytest"
        options = ["-v", "--no-header", "--durations=15", cache, f"--junitxml={report}", *more]
        status = relay(guest, [sys.executable, "-um", "pytest", f"--guest={guest}", *options])
        if status not in (0, 1) or not report.exists():
            raise HarnessError(f"pytest ended with status {status}.")
        cases = list(ElementTree.parse(report).iter("testcase"))

    # A test that skips itself has shown nothing. The `guests` marker says where a test belongs.
    bad = {"failure", "error", "skipped"}
    failures = [case.attrib["name"] for case in cases if bad & {child.tag for child in case}]
    return Tally(len(cases) - len(failures), failures)


def try_again(guest: str, first: Tally) -> Tally:
    """Guests that share cores can be starved past any deadline, so a few failures are run once
    more with the machine to themselves. Those that then pass are still named."""
    if not first.passed or not 0 < len(first.failures) <= MOST_TRIED_AGAIN:
        return first
    second = cluster_tests(guest, "--last-failed", "--last-failed-no-failures=none")
    if second.passed + len(second.failures) < len(set(first.failures)):
        return first
    unsteady = [name for name in first.failures if name not in second.failures]
    return Tally(first.passed + len(unsteady), second.failures, unsteady)


def run_part(part: Callable[[], Tally]) -> tuple[Tally, float]:
    started = time.monotonic()
    try:
        tally = part()
    except HarnessError as error:
        print(error, flush=True)
        tally = Tally(failures=[str(error).splitlines()[0]])
    return tally, time.monotonic() - started


def side_by_side(parts: Mapping[str, Callable[[], Tally]]) -> dict[str, tuple[Tally, float]]:
    with ThreadPoolExecutor(len(parts)) as pool:
        return dict(zip(parts, pool.map(run_part, parts.values()), strict=True))


def guest_tests(*options: str) -> dict[str, tuple[Tally, float]]:
    # A guest whose CPUs share a core spends its time waiting for the one that is not running.
    if len(os.sched_getaffinity(0)) < 2 * len(GUESTS):
        os.environ.setdefault("HIGHWATER_CPUS", "1")
    were_down = [guest for guest in GUESTS.values() if not guest.running()]
    try:
        outcomes = side_by_side(
            {name: partial(cluster_tests, name, "--cache-clear", *options) for name in GUESTS}
        )
        for name, (first, seconds) in outcomes.items():
            tally, more_seconds = run_part(partial(try_again, name, first))
            outcomes[name] = tally, seconds + more_seconds
        return outcomes
    finally:
        for guest in were_down:
            guest.down()


def main(quick: bool, full: bool) -> int:
    # The guests' roots and builds are made meanwhile. A failure there recurs in `guest_tests`.
    roots = set() if quick else {guest.root for guest in GUESTS.values()}
    with ThreadPoolExecutor() as pool:
        pool.map(build, roots)
        outcomes = side_by_side({name: partial(native_tests, name) for name in SUITES})
    if not quick:
        outcomes |= guest_tests() if full else guest_tests("--brief")

    print()
    for name, (tally, seconds) in outcomes.items():
        print(f"{name}: {tally.passed} of {tally.passed + len(tally.failures)} in {seconds:.0f} s")
        for failure in dict.fromkeys(tally.failures):
            print(f"  FAILED {failure}")
        for unsteady in tally.unsteady:
            print(f"  passed only when tried again: {unsteady}")
    passed = sum(tally.passed for tally, _ in outcomes.values())
    failed = sum(len(tally.failures) for tally, _ in outcomes.values())
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(quick="--quick" in sys.argv, full="--full" in sys.argv))
