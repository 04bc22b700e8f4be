"""Gives tests the `cluster` fixture and the markers that say where and how they run."""

import contextlib
import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pytest

from .cluster import Cluster, running_cluster
from .guests import GUESTS, IN_EVERY_RUN, LIFETIME_MINUTES
from .real_pace import MACHINES
from .sites import Site

AT_ONCE = 4
MINUTES_FOR_ALL_TESTS = 300
TESTS_WORTH_A_RESTART = 10
USUAL_GUESTS = ("22.05-v1", "26.05-v2")
"""Between them they have both releases of Slurm, both kernels and both versions of cgroups."""
STARTED = pytest.StashKey[Future[None]]()


def at_site(name: str, site: Site, *guests: str) -> object:
    """A parameter that runs its test at `site`, on all guests or only on those named."""
    only = [pytest.mark.guests(*guests)] if guests else []
    return pytest.param(name, marks=[pytest.mark.site(site), *only])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--guest",
        action="append",
        choices=list(GUESTS),
        help="test on this guest (default: those that are up, or else all)",
    )
    parser.addoption(
        "--kernel",
        action="append",
        choices=list(MACHINES),
        help="run the accuracy tests on this kernel (default: all)",
    )
    parser.addoption(
        "--brief", action="store_true", help="choose tests and guests as tests/run does"
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "guests(*names): run on just these guests, with --brief too",
        "anywhere(worth=1): with --brief, run on one guest only; it is as long as so many tests",
        "slow: with --brief, do not run",
        "site(site, **changes): what to pass to Cluster.configure first",
        "concurrent: may run beside other such tests of the same site",
    ):
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cluster" in metafunc.fixturenames:
        metafunc.parametrize("cluster", list(GUESTS), indirect=True, scope="session")


def _guest(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("cluster") if callspec else None


def _site(item: pytest.Item) -> Site:
    marker = item.get_closest_marker("site")
    if not marker:
        return Site()
    base: Site = marker.args[0] if marker.args else Site()
    return dataclasses.replace(base, **marker.kwargs)


def _concurrent(item: pytest.Item) -> bool:
    return item.get_closest_marker("concurrent") is not None


def _group(item: pytest.Item) -> tuple[str, bool, str, bool]:
    """Sorting by this keeps restarts few. Sites that change slurm.conf, the dearest, go last."""
    site = _site(item)
    return (
        _guest(item) or "",
        bool(site.slurm),
        repr(site) if site != Site() else "",
        not _concurrent(item),
    )


def _guests_for(item: pytest.Item) -> list[str]:
    markers = list(item.iter_markers("guests"))
    if unknown := {name for marker in markers for name in marker.args} - {*GUESTS, "newer"}:
        raise pytest.UsageError(f"{item.nodeid} names unknown guests: {unknown}")
    return [name for name in GUESTS if all(GUESTS[name].is_among(each.args) for each in markers)]


def _worth(item: pytest.Item) -> int:
    marker = item.get_closest_marker("anywhere")
    return int(marker.kwargs.get("worth", 1)) if marker else 1


def _brief(items: list[pytest.Item]) -> list[pytest.Item]:
    """What tests/run keeps. Each guest's pytest works this out alone, and all must agree."""
    items = [item for item in items if not item.get_closest_marker("slow")]
    items = [item for item in items if _guest(item) in (None, *IN_EVERY_RUN)]
    anywhere = [item for item in items if item.get_closest_marker("anywhere")]
    kept = [
        item
        for item in items
        if item not in anywhere
        and (item.get_closest_marker("guests") or _guest(item) in (None, *USUAL_GUESTS))
    ]

    # Each test goes to the guest with the least to do, and rather to one that has its site anyway.
    load = Counter(map(_guest, kept))
    visits = {(_guest(item), repr(_site(item))) for item in kept}

    def cost(item: pytest.Item) -> int:
        restart = (_guest(item), repr(_site(item))) not in visits
        return load[_guest(item)] + TESTS_WORTH_A_RESTART * restart

    copies: dict[str, list[pytest.Item]] = {}
    for item in anywhere:
        copies.setdefault(re.sub("|".join(GUESTS), "", item.nodeid), []).append(item)
    for choices in sorted(copies.values(), key=lambda each: (-_worth(each[0]), len(each))):
        chosen = min(choices, key=lambda item: (cost(item), _guest(item) or ""))
        load[_guest(chosen)] += _worth(chosen)
        visits.add((_guest(chosen), repr(_site(chosen))))
        kept.append(chosen)
    return sorted(kept, key=items.index)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    up = [name for name, guest in GUESTS.items() if guest.running()]
    chosen = config.getoption("guest") or up or list(GUESTS)
    wanted = [item for item in items if _guest(item) in (None, *_guests_for(item))]
    if config.getoption("brief"):
        wanted = _brief(wanted)
    items[:] = sorted((item for item in wanted if _guest(item) in (None, *chosen)), key=_group)


@pytest.fixture(scope="session")
def cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    capture = request.config.pluginmanager.getplugin("capturemanager")
    minutes = LIFETIME_MINUTES if request.config.getoption("brief") else MINUTES_FOR_ALL_TESTS
    with contextlib.ExitStack() as stack:
        with capture.global_and_fixture_disabled():  # Booting and building show their progress.
            connected = stack.enter_context(running_cluster(GUESTS[request.param], minutes))
        yield connected


@pytest.fixture(autouse=True)
def _configured(request: pytest.FixtureRequest) -> Iterator[None]:
    cluster = request.getfixturevalue("cluster") if "cluster" in request.fixturenames else None
    if cluster and STARTED not in request.node.stash:
        cluster.configure(_site(request.node))
    failures = request.session.testsfailed
    yield
    # The jobs of a test that failed halfway would fail the next ones too.
    if cluster and request.session.testsfailed > failures and not _concurrent(request.node):
        cluster.cancel_all()


def _start_group(first: pytest.Function) -> None:
    pool = ThreadPoolExecutor(AT_ONCE)
    for item in first.session.items:
        if isinstance(item, pytest.Function) and _group(item) == _group(first):
            known = {**item.callspec.params, "cluster": first.funcargs["cluster"]}
            names = inspect.signature(item.obj).parameters
            if fixtures := set(names) - set(known):
                raise pytest.UsageError(f"{item.nodeid} is concurrent, so cannot use {fixtures}")
            item.stash[STARTED] = pool.submit(item.obj, **{name: known[name] for name in names})
    pool.shutdown(wait=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """The first test of a concurrent group starts them all. Each then reports in its turn."""
    if not _concurrent(pyfuncitem):
        return None
    if STARTED not in pyfuncitem.stash:
        _start_group(pyfuncitem)
    pyfuncitem.stash[STARTED].result()
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """After -x or Ctrl-C, drop the concurrent tests that have not begun."""
    started = [item.stash[STARTED] for item in session.items if STARTED in item.stash]
    wait([future for future in started if not future.cancel()])


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """A run takes many minutes, so each failure is shown as it happens."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
