"""The body of tests/run: the native tests, then every guest's side by side, and one total.

No test is ever run a second time. To add a part to the run, give it a line in `main`.
"""

import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from .build import PORTABLE, build
from .guests import GUESTS, IN_EVERY_RUN
from .host import SOURCE, HarnessError, compile_jobs, locked, long_step
from .real_pace import MACHINES

UNIT_OPTIONS = """-Dtests=true -Dunity=on -Dwerror=true -Doptimization=0 -Ddebug=false
    -Dcpp_args=-g1""".split()


SHORT_TESTS = "--no-suite=threads --no-suite=leaks"


@dataclasses.dataclass(frozen=True)
class Suite:
    """One native build, and which of meson's tests to run in it."""

    folder: str
    sanitizer: str
    targets: str
    choice: str
    asan_options: str = ""


# Some tests need glibc's own malloc, and so run only in the plain build.
QUICK = Suite("build-plain", "none", f"meson-test-prereq cli/highwater {PORTABLE}", SHORT_TESTS)
SUITES = {
    "plain": dataclasses.replace(
        QUICK, choice="--no-suite=threads", asan_options="quarantine_size_mb=1"
    ),
    "unit": Suite("build-unit", "address,undefined", "meson-test-prereq", SHORT_TESTS),
    "threads": Suite("build-threads", "thread", "lifecycle", "--suite=threads"),
}


@dataclasses.dataclass
class Tally:
    passed: int = 0
    failures: list[str] = dataclasses.field(default_factory=list)


Part = Callable[[], Tally]
Outcomes = dict[str, tuple[Tally, float]]
"""Each part's tally and seconds, by its name."""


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


def compile_natively(suite: Suite) -> Path:
    folder = SOURCE / suite.folder
    folder.mkdir(exist_ok=True)
    with locked(folder / "build"):
        if not (folder / "build.ninja").exists():
            long_step(
                f"Configuring {suite.folder}",
                [
                    "meson",
                    "setup",
                    folder,
                    SOURCE,
                    *UNIT_OPTIONS,
                    f"-Db_sanitize={suite.sanitizer}",
                ],
                folder / "setup.log",
            )
        long_step(
            f"Compiling in {suite.folder}",
            ["nice", "ninja", "-C", folder, "-j", compile_jobs(), *suite.targets.split()],
            folder / "build.log",
            limit=3600,
        )
    return folder


def native_tests(name: str, suite: Suite) -> Tally:
    folder = compile_natively(suite)
    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    # Older sanitizers do not start under the wider address randomisation of newer kernels.
    options = ["--no-rebuild", "--print-errorlogs", "--timeout-multiplier=10"]
    status = relay(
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
    if status != 0 and not tally.failures:
        raise HarnessError(f"meson test ended with status {status}.")
    return tally


def pytest_tests(name: str, *arguments: str, **environment: str) -> Tally:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = ["--no-header", "-pno:cacheprovider", f"--junitxml={report}", *arguments]
        status = relay(name, [sys.executable, "-um", "pytest", *options], **environment)
        if status not in (0, 1) or not report.exists():
            raise HarnessError(f"pytest ended with status {status}.")
        cases = list(ElementTree.parse(report).iter("testcase"))

    # A test that skips itself has shown nothing. The `guests` marker says where a test belongs.
    bad = {"failure", "error", "skipped"}
    failures = []
    for case in cases:
        if reasons := [child.get("message", "") for child in case if child.tag in bad]:
            failures.append(f"{case.attrib['name']}: {textwrap.shorten(reasons[0], 300)}")
    return Tally(len(cases) - len(failures), failures)


def release_tests() -> Tally:
    command = str(compile_natively(QUICK) / "cli/highwater")
    return pytest_tests("release", "-q", "tests/released", HIGHWATER_COMMAND=command)


def portable_tests() -> Tally:
    command = str(compile_natively(QUICK) / PORTABLE)
    return pytest_tests("portable", "-q", "tests/portable", HIGHWATER_COMMAND=command)


def cluster_tests(guest: str, full: bool) -> Tally:
    brief = [] if full else ["--brief"]
    return pytest_tests(guest, "-v", "--durations=15", f"--guest={guest}", *brief)


def run_part(part: Part) -> tuple[Tally, float]:
    started = time.monotonic()
    try:
        tally = part()
    except HarnessError as error:
        print(error, flush=True)
        tally = Tally(failures=[str(error).splitlines()[0]])
    return tally, time.monotonic() - started


def side_by_side(parts: Mapping[str, Part]) -> Outcomes:
    with ThreadPoolExecutor(len(parts)) as pool:
        return dict(zip(parts, pool.map(run_part, parts.values()), strict=True))


def summarise(outcomes: Outcomes) -> int:
    print()
    for name, (tally, seconds) in outcomes.items():
        print(f"{name}: {tally.passed} of {tally.passed + len(tally.failures)} in {seconds:.0f} s")
        for failure in dict.fromkeys(tally.failures):
            print(f"  FAILED {failure}")
    passed = sum(tally.passed for tally, _ in outcomes.values())
    failed = sum(len(tally.failures) for tally, _ in outcomes.values())
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


def main(quick: bool, full: bool) -> int:
    suites = {"plain": QUICK} if quick else SUITES
    native: dict[str, Part] = {name: partial(native_tests, name, suites[name]) for name in suites}
    native["release"] = release_tests
    native["portable"] = portable_tests
    if quick:
        return summarise(side_by_side(native))

    guests = list(GUESTS) if full else IN_EVERY_RUN
    in_guests: dict[str, Part] = {name: partial(cluster_tests, name, full) for name in guests}

    # Load cannot change its timing, so it runs beside the compilers and leaves the other guests be.
    choices = {name: f"--kernel={name}" for name in MACHINES} if full else {"accuracy": "--brief"}
    for name, choice in choices.items():
        native[name] = partial(pytest_tests, name, "-v", "tests/accuracy", choice)

    # The guests' roots and builds are made meanwhile. A failure there recurs in their own parts.
    with ThreadPoolExecutor() as pool:
        pool.map(build, {GUESTS[name].root for name in guests})
        outcomes = side_by_side(native)

    # A guest whose CPUs share a core spends its time waiting for the one that is not running.
    if len(os.sched_getaffinity(0)) < 2 * len(guests):
        os.environ.setdefault("HIGHWATER_CPUS", "1")
    return summarise(outcomes | side_by_side(in_guests))


if __name__ == "__main__":
    sys.exit(main(quick="--quick" in sys.argv, full="--full" in sys.argv))
