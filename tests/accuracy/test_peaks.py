"""Brief peaks are measured right, by jobs that are each other's neighbours."""

import pytest

from harness import accuracy, real_pace
from harness.accuracy import AWAIT_PROBE, WITH_PROBE, WITHOUT_PROBE, Outcome
from harness.hard_cases import BRIEF_CASES, MISLEADING_LISTS, SUMS, UNSEEN_REUSE
from harness.real_pace import MACHINES

OTHERS = {**MISLEADING_LISTS, **SUMS, **UNSEEN_REUSE}
Outcomes = dict[str, Outcome]


@pytest.fixture(scope="module")
def measured(kernel: str, pytestconfig: pytest.Config) -> list[Outcomes]:
    """With the probe and, unless the run is brief, without. Traces cover the second in any case."""
    sites = [WITH_PROBE] if pytestconfig.getoption("brief") else [WITH_PROBE, WITHOUT_PROBE]
    phases = [
        accuracy.phase(cases, site, before=AWAIT_PROBE if site == WITH_PROBE else "")
        for site in sites
        for cases in (BRIEF_CASES, OTHERS)
    ]
    results = real_pace.run(MACHINES[kernel], phases, accounting=True)
    return [
        accuracy.outcomes(BRIEF_CASES, brief) | accuracy.outcomes(OTHERS, others)
        for brief, others in zip(results[::2], results[1::2], strict=True)
    ]


@pytest.mark.parametrize("name", [*BRIEF_CASES, *OTHERS])
def test_the_probe_gets_it_right(measured: list[Outcomes], name: str) -> None:
    outcome = measured[0][name]
    assert outcome.record["measured_by"] == "probe"
    assert outcome.right, outcome
    assert outcome.bounded, outcome
    assert outcome.advice_is_enough


@pytest.mark.parametrize("name", [*BRIEF_CASES, *MISLEADING_LISTS, *UNSEEN_REUSE, "ranks-in-turn"])
def test_sacct_has_the_same(measured: list[Outcomes], name: str) -> None:
    outcome = measured[0][name]
    assert outcome.is_near(outcome.max_rss), outcome.max_rss


def test_a_tool_that_lived_for_milliseconds_is_named(measured: list[Outcomes]) -> None:
    record = measured[0]["short-tools"].record
    assert record["peak_process"]["command"] == "burn hold 73"
    assert record["peak"]["time"] - record["steps"][0]["started"] > 15


@pytest.mark.slow
def test_without_the_probe_most_are_right_and_none_is_unsafe(measured: list[Outcomes]) -> None:
    sampled = measured[1]
    figures = {name: str(outcome) for name, outcome in sampled.items()}
    assert {outcome.record["measured_by"] for outcome in sampled.values()} == {"samples"}
    assert sum(sampled[name].right for name in BRIEF_CASES) >= 8, figures
    assert [name for name, outcome in sampled.items() if not outcome.bounded] == [], figures
    assert [name for name, outcome in sampled.items() if not outcome.advice_is_enough] == []
