"""A user copies the portable file to a site that has nothing of ours, and gets the true peak."""

import json

import pytest

from harness import real_pace, unaided
from harness.accounting import MIB
from harness.accuracy import AWAIT_PROBE, WITH_PROBE
from harness.cases import about
from harness.hard_cases import BRIEF_CASES, SRUN
from harness.real_pace import MACHINES, Files, Phase
from harness.unaided import submit

# Outside a job, cache makes no difference. `tests/benchmark KERNEL run` has all the cases.
MAPPED_CASES = {name: BRIEF_CASES[name] for name in ("spike-after-rest", "short-tools")}

RANKS = "rank 0 { hold 30 } rank 1 { hold 50 sleep 1 } rank 2 { hold 40 sleep 2 } sleep 0.5"
CATCH = "burn block USR1 ready up catch USR1 sleep 1"

# The job is charged for its own copy of the file, so reclaim can take the monitor's code.
KILLS = 12
KILLED_OFTEN = f"""dd if={unaided.COMMAND} of=copy conv=fsync status=none; chmod +x copy
for tenths in {{1..{KILLS}}}; do ./copy run burn name solver ramp 100 ${{tenths}}e-1; done"""

OTHER_JOBS = {
    "ranks": ("-n3 --mem-per-cpu=200", f"srun highwater run -o %j.%s.json burn {RANKS}"),
    "killed": ("--mem=60", "highwater run burn name solver ramp 100 1; echo status $?"),
    "often": ("--mem=25", KILLED_OFTEN),
    "tmpfs": (
        "--mem=40",
        "highwater run dd if=/dev/zero of=/dev/shm/$SLURM_JOB_ID bs=4k count=30k; echo status $?",
    ),
    "signalled": (
        "",
        f"srun highwater run {CATCH} & burn await up; scancel -s USR1 $SLURM_JOB_ID.0; wait $!\n"
        "echo status $?",
    ),
    "doctor": ("", "highwater doctor; echo status $?"),
}


@pytest.fixture(scope="module")
def phases(kernel: str) -> list[Files]:
    machine = MACHINES[kernel]
    probed = submit("probed", "", "highwater run -o record.json burn sleep 3 spike 100")
    others = "\n".join(submit(name, *job) for name, job in OTHER_JOBS.items())
    return real_pace.run(
        machine,
        [
            unaided.copying_the_file(
                machine, Phase(f"{AWAIT_PROBE}{probed}\nawait_jobs", WITH_PROBE)
            ),
            unaided.in_jobs(BRIEF_CASES, again=True, after=others),
            unaided.outside_jobs(MAPPED_CASES),
        ],
    )


@pytest.mark.parametrize("name", BRIEF_CASES)
def test_in_a_job_it_is_right_and_the_advice_works(phases: list[Files], name: str) -> None:
    first = unaided.outcomes(BRIEF_CASES, phases[1])[name]

    # Without a peak counter, one large tmpfs file leaves the same counts as many small ones in
    # turn. So unless a sample happens to see it, only the high bound and the advice can have it.
    in_tmpfs = "/dev/shm" in BRIEF_CASES[name].script
    cannot_tell = in_tmpfs and first.record["charged_peak_bytes"] is None
    assert first.right or (cannot_tell and first.reads_low), first
    assert first.bounded, first
    assert "in the job's cgroup" in phases[1][f"{name}/output"]

    again = unaided.outcomes(BRIEF_CASES, phases[1], "again")[name]
    assert again.mib("limit_bytes") == first.record["suggested_mem_mib"]
    assert (phases[1][f"{name}/again.status"], again.record["oom_kills"]) == ("0\n", 0)


@pytest.mark.parametrize("name", MAPPED_CASES)
def test_outside_a_job_it_is_right_beside_strangers(phases: list[Files], name: str) -> None:
    outcome = unaided.outcomes(MAPPED_CASES, phases[2])[name]
    assert outcome.right, outcome
    assert outcome.bounded, outcome
    assert outcome.record["job_id"] == 0


def test_the_tasks_of_a_node_give_one_report(phases: list[Files]) -> None:
    files = phases[1]
    assert files["ranks/output"].count(" needed ") == 1
    (name,) = (name for name in files if name.startswith("ranks/") and name.endswith(".json"))
    record = json.loads(files[name])
    assert name == f"ranks/{record['job_id']}.0.json"
    assert record["need_bytes"] / MIB == about(120 + SRUN)
    assert record["suggested_option"].startswith("--mem-per-cpu=")


@pytest.mark.parametrize(("job", "victim"), [("killed", "solver"), ("tmpfs", "dd")])
def test_it_outlives_a_kill_and_explains_it(phases: list[Files], job: str, victim: str) -> None:
    output = phases[1][f"{job}/output"]
    assert f"the kernel killed '{victim}'" in output
    assert "at the job's limit" in output
    assert "status 137" in output


def test_a_kill_takes_neither_the_monitor_nor_the_script(phases: list[Files]) -> None:
    assert phases[1]["often/output"].count("the kernel killed 'solver'") == KILLS


def test_a_signal_from_slurm_reaches_the_command(phases: list[Files]) -> None:
    output = phases[1]["signalled/output"]
    assert "caught USR1" in output
    assert "status 0" in output


def test_doctor_says_what_works_for_the_user(phases: list[Files]) -> None:
    output = phases[1]["doctor/output"]
    assert "measures this job's cgroup" in output
    assert "this site has not loaded it" in output
    assert "status 0" in output


def test_where_the_site_has_the_probe_its_figure_is_used(phases: list[Files]) -> None:
    record = json.loads(phases[0]["probed/record.json"])
    assert record["measured_by"] == "probe"
    assert record["need_bytes"] / MIB == about(100)
    assert "by the site's kernel probe" in phases[0]["probed/output"]
