"""The probe is loaded once, outlasts restarts and upgrades, goes when told to, and is checked."""

import re

import pytest

from harness import accuracy, real_pace
from harness.accuracy import AWAIT_PROBE, WITH_PROBE, WITHOUT_PROBE, Outcome
from harness.hard_cases import HardCase
from harness.real_pace import MACHINES, Files, Phase
from harness.sites import Site

SPIKE = HardCase("exec burn hold 40 ready up await go spike 60", 100)
JOB = {"job": SPIKE}

FUNCTIONS = """
fact() { echo "fact $1=$2"; }
loaded() { sleep 5; bpftool prog show | grep -c 'name hw_do_exit' || :; }
status() { cat /run/highwater-probe/*.status; }
unload() { rm -rf /sys/fs/bpf/highwater /run/highwater-probe/*.status; sleep 5; }
version=$(highwater --version | grep -o '[0-9][0-9.]*' | head -n 1)
load() { env -i setsid -f /usr/libexec/highwater/highwater-probe "$1" "$version"; sleep 5; }
arm_kprobes() { echo "$1" >/sys/kernel/debug/kprobes/enabled; }
another_step() { as_user sbatch -Q -w n1 -o /dev/null --wrap "${1-true}"; sleep 10; }
"""


def _phase(before: str = "", during: str = "", after: str = "", site: Site = WITH_PROBE) -> Phase:
    return accuracy.phase(
        JOB,
        site,
        before=FUNCTIONS + (AWAIT_PROBE if site == WITH_PROBE else "") + before,
        during=f"until [ -e job/up ]; do sleep 1; done; sleep 3\n{during}\nsleep 3; touch job/go",
        after=after,
    )


# The jobs spike in turn, on CPUs where other processes keep losing their turn inside the probe.
CROWDED = {
    f"job{n}": HardCase(f"exec burn hold 20 ready up await ../go sleep {n / 50} spike 100", 120)
    for n in range(12)
}
PREEMPTED = accuracy.phase(
    CROWDED,
    WITH_PROBE,
    before=f"""{FUNCTIONS}unload; modes=/sys/kernel/debug/sched/preempt
        if [ -e $modes ]; then echo full >$modes; cat $modes; fi
        load retry; {AWAIT_PROBE}""",
    during=f"""until [ "$(find . -name up | wc -l)" = {len(CROWDED)} ]; do sleep 1; done; sleep 3
        for _ in 1 2 3 4 5 6; do timeout 0.4 burn churn 9999999 4 & done; touch go; wait""",
    after="status >probe",
)

PHASES = {
    "restart": _phase(
        before='fact before "$(status | xargs)"',
        during="systemctl restart slurmd@n1; sleep 5",
        after="""fact after "$(status | xargs)"; fact loaded "$(loaded)"
            fact entries "$(bpftool -j map dump name hw_cgroups)"
            highwater doctor >doctor || :; highwater metrics >metrics""",
    ),
    # The probe of an earlier version differs from this one's only in the names of its files.
    "upgrade": _phase(
        during="""mv /sys/fs/bpf/highwater/{*,0_9}
            for kind in status users; do mv /run/highwater-probe/{"$version",0.9}.$kind; done
            another_step; fact during "$(loaded)" """,
        after='sleep 70; fact after "$(loaded)"',
    ),
    "off switch": _phase(
        during='touch /run/highwater/off; another_step; fact loaded "$(loaded)"',
        after="rm /run/highwater/off",
    ),
    "probe=no": _phase(
        before="load retry; fact before $(loaded)", after="fact after $(loaded)", site=WITHOUT_PROBE
    ),
    "kprobes": _phase(before='unload; load kprobes; fact status "$(status | head -n 1)"'),
    # Disarmed kprobes stay attached and never fire.
    "blind": _phase(
        before="unload; load kprobes; arm_kprobes 0",
        after="""for _ in 1 2 3 4; do another_step 'exec burn hold 40 sleep 3'; done
            fact loaded "$(loaded)"; arm_kprobes 1; unload""",
    ),
    "no BTF": _phase(
        before="unload; mount --bind /dev/null /sys/kernel/btf/vmlinux",
        after="""another_step; highwater doctor >doctor || :; highwater metrics >metrics
            umount /sys/kernel/btf/vmlinux""",
    ),
    "accounting plugin alone": _phase(
        before="unload",
        during="fact entries $(bpftool -j map dump name hw_cgroups | jq length)",
        site=Site(spank=None),
    ),
}


class Seen:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.facts = dict(re.findall(r"^fact (\w+)=(.*)$", files["stdout"], re.MULTILINE))
        self.log = re.findall(r"highwater: (.*)", files["slurmd-n1.log"])
        self.job: Outcome = accuracy.outcomes(JOB, files)["job"]

    def check_job(self, measured_by: str) -> None:
        assert self.job.record["measured_by"] == measured_by
        assert self.job.right, self.job


@pytest.fixture(scope="module")
def results(kernel: str) -> list[Files]:
    return real_pace.run(MACHINES[kernel], [*PHASES.values(), PREEMPTED])


@pytest.fixture(scope="module")
def seen(results: list[Files]) -> dict[str, Seen]:
    return {name: Seen(files) for name, files in zip(PHASES, results[:-1], strict=True)}


def test_it_is_loaded_once_and_survives_a_restart_of_slurmd(seen: dict[str, Seen]) -> None:
    restart = seen["restart"]
    restart.check_job("probe")
    assert restart.facts["before"] == restart.facts["after"]
    assert restart.facts["loaded"] == "1"
    assert restart.log == []


def test_it_forgets_a_job_that_has_ended(seen: dict[str, Seen]) -> None:
    assert seen["restart"].facts["entries"] == "[]"


def test_a_step_keeps_its_probe_through_an_upgrade(seen: dict[str, Seen]) -> None:
    seen["upgrade"].check_job("probe")
    assert seen["upgrade"].facts == {"during": "2", "after": "1"}


def test_the_off_switch_detaches_it_and_running_jobs_go_on_by_samples(
    seen: dict[str, Seen],
) -> None:
    seen["off switch"].check_job("samples")
    assert seen["off switch"].facts == {"loaded": "0"}


def test_probe_no_detaches_it_when_the_next_step_starts(seen: dict[str, Seen]) -> None:
    seen["probe=no"].check_job("samples")
    assert seen["probe=no"].facts == {"before": "1", "after": "0"}


def test_kprobes_measure_as_fentry_does(seen: dict[str, Seen]) -> None:
    seen["kprobes"].check_job("probe")
    assert seen["kprobes"].facts == {"status": "attachment kprobe"}


def test_it_misses_nothing_where_the_kernel_preempts_itself(results: list[Files]) -> None:
    for outcome in accuracy.outcomes(CROWDED, results[-1]).values():
        assert outcome.record["measured_by"] == "probe"
        assert outcome.right, outcome

    # With fentry, thousands of calls are skipped, but only now and then one that ends a peak.
    preempts = "(full)" in results[-1]["stdout"]
    assert f"attachment {'kprobe' if preempts else 'fentry'}" in results[-1]["probe"]


def test_a_probe_that_sees_nothing_is_found_out_and_unloaded(seen: dict[str, Seen]) -> None:
    blind = seen["blind"]
    assert blind.job.record["measured_by"] == "samples"

    # Nobody listened for exit records while the probe was trusted, so the estimate leans high.
    assert blind.job.bounded, blind.job
    assert blind.job.estimate >= SPIKE.need
    assert blind.facts == {"loaded": "0"}
    assert ["disagrees with memory.stat" in line for line in blind.log] == [True] * 4


def test_a_probe_that_cannot_load_is_explained_once(seen: dict[str, Seen]) -> None:
    seen["no BTF"].check_job("samples")
    assert ["needs BTF" in line for line in seen["no BTF"].log] == [True]


def test_doctor_and_metrics_tell_which_is_in_use_and_why(seen: dict[str, Seen]) -> None:
    kind = re.findall(r"attachment (\w+)", seen["restart"].facts["after"])[0]
    working, failed = seen["restart"].files, seen["no BTF"].files
    assert re.search(rf"^ok +probe +.*{kind}", working["doctor"], re.MULTILINE)
    assert f'highwater_probe_active{{reason="{kind}"}} 1' in working["metrics"]
    assert re.search(r"^note +probe +.*BTF", failed["doctor"], re.MULTILINE)
    assert 'highwater_probe_active{reason="no-btf"} 0' in failed["metrics"]


def test_the_accounting_plugin_loads_it_alone(seen: dict[str, Seen]) -> None:
    assert seen["accounting plugin alone"].facts == {"entries": "2"}
