"""What Highwater adds to a node's work, counted in instructions beside jobacct_gather/cgroup."""

import re

from harness import real_pace
from harness.accuracy import AWAIT_PROBE
from harness.real_pace import Machine, Phase
from harness.sites import Site, stock

from .table import header, row

POLLS = {"JobAcctGatherFrequency": "30"}

# Stock comes first, before any probe has been loaded.
SITES = {
    "jobacct_gather/cgroup": stock("cgroup", **POLLS),
    "Highwater": Site(slurm=POLLS),
    "Highwater, probe=no": Site(slurm=POLLS, spank="probe=no"),
}

FUNCTIONS = r"""
say() { echo "figure $1: $2"; }

# These two print nanoseconds of CPU time. The second takes a pattern for the names of threads.
whole_node() { awk '/^cpu/ { sum += $8 } END { printf "%.0f\n", sum }' /proc/schedstat; }
accounting() {
    for pid in $(pgrep 'slurmstepd|highwater-helpe'); do
        for thread in /proc/"$pid"/task/*; do
            if [[ $(<"$thread/comm") =~ $1 ]]; then cat "$thread/schedstat"; fi
        done
    done | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}
submit() { as_user sbatch -Q -w n1 "$@"; }
"""

# Slurm's daemons also work while idle, so as long a time without jobs is taken off.
SHORT_JOBS = """
submit -o /dev/null --wrap true
sleep 10
start=$(whole_node)
for _ in {1..10}; do submit -o /dev/null --wrap true; sleep 3; done
middle=$(whole_node)
for _ in {1..10}; do sleep 3; done
say 'One `sbatch --wrap true`, µs' $(((2 * middle - start - $(whole_node)) / 10000))
"""

# The last two show what a process pays to load the libraries, before it has done any work.
STARTS = """
each() {
    local TIMEFORMAT='%3U %3S'
    { time for _ in {1..100}; do "$@" &>/dev/null; done; } 2>&1 | awk '{ print ($1 + $2) * 10000 }'
}
bare=$(each /bin/true)
say 'sbatch alone, µs' $(($(each sbatch --test-only --wrap true) - bare))
say 'Loading the C++ library, µs' $(($(LD_PRELOAD=libstdc++.so.6 each /bin/true) - bare))
say 'Starting the helper, µs' $(($(each /usr/libexec/highwater/highwater-helper) - bare))
"""

# A step is measured once it has settled to its slowest pace.
# The child that writes a checkpoint is gone too soon to be read, so only the node's total has it.
IDLE_STEP = """
submit -o /dev/null --wrap 'exec burn hold 20 sleep 700'
sleep 360
parts=('.' '^highwater$' '^highwater-helpe')
for part in 0 1 2; do start[part]=$(accounting "${parts[part]}"); done
node=$(whole_node)
sleep 300
node=$(($(whole_node) - node))
since() { echo $((($(accounting "${parts[$1]}") - start[$1]) / 1000)); }
say 'An idle step over 300 s, µs' "$(since 0)"
say 'Of that, the sampler, µs' "$(since 1)"
say 'Of that, the helper, µs' "$(since 2)"
say 'The whole node meanwhile, µs' $((node / 1000))
await_jobs
"""

UNMAPS = """
say 'Map, touch and unmap a page outside jobs, ns' "$(burn churn 30000 4)"
submit -o one --wrap 'burn sleep 30 churn 30000 4 churn 3000 256'
await_jobs
say 'The same in a job, ns' "$(head -n 1 one)"
say 'The same with 256 KiB, ns' "$(tail -n 1 one)"
"""

CROWDED_UNMAPS = """
submit -o many -n128 --wrap 'srun burn rank 0 { sleep 60 churn 30000 4 } sleep 90'
await_jobs
say 'A page in a step of 128 tasks, ns' "$(cat many)"
"""


AS_FENTRY = """
grep -q 'attachment fentry' /run/highwater-probe/*.status ||
    { echo 'This kernel gets kprobes by default. Use another, such as 6.1.'; exit 1; }
"""

AS_KPROBES = f"""{AWAIT_PROBE}
version=$(highwater --version | grep -o '[0-9][0-9.]*' | head -n 1)
rm -r /sys/fs/bpf/highwater /run/highwater-probe/*.status
sleep 5
env -i setsid -f /usr/libexec/highwater/highwater-probe kprobes "$version"
{AWAIT_PROBE}
grep -q 'attachment kprobe' /run/highwater-probe/*.status
"""

CALLS = """
say 'Map, touch and unmap a page outside jobs, ns' "$(burn churn 30000 4)"
submit -o one --wrap 'burn sleep 30 churn 30000 4'
await_jobs
say 'The same in a job, ns' "$(cat one)"
burn write file 100
reads() {
    local TIMEFORMAT='%3U %3S'
    { time for _ in {1..4}; do dd if=file of=/dev/null bs=4k status=none; done; } 2>&1
}
say 'Read 4 KiB of cache outside jobs, ns' "$(reads | awk '{ print ($1 + $2) * 1e9 / 102400 }')"
"""


def _at_each_site(script: str) -> dict[str, Phase]:
    return {
        name: Phase((AWAIT_PROBE if site.spank == "" else "") + FUNCTIONS + script, site)
        for name, site in SITES.items()
    }


def _compare(machine: Machine, phases: dict[str, Phase]) -> None:
    columns = [
        dict(re.findall(r"^figure (.*): (.*)$", files["stdout"], re.MULTILINE))
        for files in real_pace.run(machine, list(phases.values()), minutes=90)
    ]
    header("Measure", *phases)
    for measure in columns[0]:
        row(measure, *(column[measure] for column in columns))


def overhead(machine: Machine, _: range) -> None:
    """The CPU time for a short job, an idle step and one unmap."""
    _compare(machine, _at_each_site(SHORT_JOBS + STARTS + IDLE_STEP + UNMAPS + CROWDED_UNMAPS))


def kprobes(machine: Machine, _: range) -> None:
    """The CPU time for an unmap and a read, with the probe attached by fentry and by kprobes."""
    stock_site, probed, _sampled = _at_each_site(CALLS).values()
    by_fentry = Phase(probed.script + AS_FENTRY, probed.site)
    by_kprobes = Phase(AS_KPROBES + FUNCTIONS + CALLS, probed.site)
    _compare(machine, {"No probe": stock_site, "fentry": by_fentry, "kprobes": by_kprobes})


def many_cpus(machine: Machine, _: range) -> None:
    """The CPU time for an idle step and one unmap, on a node of 64 CPUs."""
    _compare(real_pace.enlarged(machine), _at_each_site(IDLE_STEP + UNMAPS))
