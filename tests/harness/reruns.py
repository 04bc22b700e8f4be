"""Seeded jobs of mixed forms, steps, nodes and endings, each run again as it was advised."""

import dataclasses
import random
import re
import shlex
from collections.abc import Iterable

from .sites import EPILOG_COPIES, TWO_NODES, Site

SITE = dataclasses.replace(
    TWO_NODES,
    slurm={"GresTypes": "gpu", "AccountingStoreFlags": "job_comment"},
    node=f"{Site().node} Gres=gpu:8",
    files={"/etc/slurm/gres.conf": "Name=gpu File=/dev/tty[1-8]\n"},
)
"""Two nodes, with terminals posing as their GPUs."""

OPTION = r"--mem(?:-per-[cg]pu)?=\d+[MG]"
AMPLE = 1000

WORK = {
    "hold": "hold {size}",
    "ramp": "ramp {size} 1",
    "spike": "sleep 1 spike {size}",
    "shared": "share {size}",
    "mapped": "sparse {file} {size} map {file} repeat 60 {{ reread }}",
}

# $STOP makes a run end early, as a missing input or an impatient user would.
SCRIPT = """#!/bin/bash
case $STOP in
failed) burn hold 5 exit 1 || exit ;;
cancelled) burn ramp 10 0.5 && scancel $SLURM_JOB_ID && sleep 60 ;;
esac
start=$EPOCHREALTIME status=0
{body}
[ $status = 0 ] && echo "took $start $EPOCHREALTIME"
rm -f data.$SLURM_JOB_ID.*
exit $status
"""

# `run LABEL NODES SBATCH_WORDS...` prints what the job said, and what `show` then advises.
DRIVER = rf"""
run() {{
    label=$1 nodes=$2; shift 2
    id=$(setpriv --reuid=user1 --regid=user1 --init-groups sbatch --parsable --mem-report "$@")
    for node in $nodes; do
        until [ -e {EPILOG_COPIES}/$id.$node.0 ]; do sleep 0.5; done
    done
    grep -q '"oom_kills":[1-9]' {EPILOG_COPIES}/$id.*/record.json && echo "$label killed"
    sed "s/^/$label job /" slurm-$id.out
    [ "${{label#* }}" = first ] || return 0
    while sleep 1; sacct -nP -o End -j $id | grep -q Unknown; do :; done
    advice=$(highwater show $id --from=accounting | grep 'next time')
    echo "$label show $advice"
    options=($(grep -oE -- '--mem[-a-z]*=[0-9]+[MG]' <<<"$advice"))
}}
chmod 777 .
"""


@dataclasses.dataclass(frozen=True)
class Case:
    seed: int
    body: str
    shape: str
    """Options of sbatch, but for its memory."""
    form: str
    ending: str
    tight: int
    """MiB, in `form` or for the sruns' own option, at which it is killed."""
    own_option: bool

    def driver(self) -> str:
        nodes = "'n1 n2'" if "-N2" in self.shape else "n1"
        where = f"{'' if '-N2' in self.shape else '-w n1'} {self.shape}"
        ample, ample_own = f"{self.form}={AMPLE}", f"--mem={AMPLE // 4}"
        first, first_own = ample, ample_own
        if self.ending == "killed" and self.own_option:
            first_own = f"--mem={self.tight}"
        elif self.ending == "killed":
            first = f"{self.form}={self.tight}"

        def run(label: str, option: str, own: str, stop: str = "") -> str:
            call = f"run '{self.seed} {label}' {nodes} {where} {option} job.{self.seed}"
            return f"OWN={own} STOP={stop} {call}\n"

        script = shlex.quote(SCRIPT.format(body=self.body))
        return (
            f"echo {script} >job.{self.seed}\n"
            + ("" if self.ending == "completed" else run("ample", ample, ample_own))
            + run("first", first, first_own, self.ending)
            + f"own={first_own}; [[ $advice != *raise* ]] || own=${{options[1]}}\n"
            + run("again", "${options[0]}", "$own")
        )


def case(seed: int) -> Case:
    choose = random.Random(seed)
    layout = choose.choice(
        ["script", "ranks", "two nodes", "in turn", "side by side", "own option"]
    )
    ending = choose.choices(["completed", "failed", "cancelled", "killed"], [6, 1, 1, 3])[0]
    count = {"script": 1, "two nodes": 3}.get(layout, 2)
    sizes = [choose.randint(55, 75), *(choose.randint(5, 40) for _ in range(count - 1))]
    choose.shuffle(sizes)
    kinds = [kind for kind in WORK if kind != "mapped" or ending != "killed"]
    works = [
        WORK[choose.choice(kinds)].format(size=size, file=f"data.$SLURM_JOB_ID.{index}")
        + " sleep 1"
        for index, size in enumerate(sizes)
    ]
    forms = {"side by side": ["--mem-per-cpu", "--mem-per-gpu"], "own option": ["--mem"]}
    form = choose.choice(forms.get(layout, ["--mem", "--mem-per-cpu", "--mem-per-gpu"]))
    shape = f"-n{count}" + (" -N2" if layout == "two nodes" else "")
    if form == "--mem-per-gpu":
        shape += " --gpus-per-task=1"

    if layout == "script":
        body = f"burn {works[0]} || status=1"
    elif layout in ("ranks", "two nodes"):
        ranks = " ".join(f"rank {rank} {{ {work} }}" for rank, work in enumerate(works))
        body = f"srun burn {ranks} || status=1"
    elif layout == "in turn":
        body = "\n".join(f"srun --exact -n1 burn {work} || status=1" for work in works)
    else:
        own = "$OWN" if layout == "own option" else ""
        body = "".join(f"srun --exact -n1 {own} burn {work} & steps+=($!)\n" for work in works)
        body += 'for step in "${steps[@]}"; do wait $step || status=1; done'

    # A kill hides how much more was wanted, so nothing can be promised past twice the limit.
    together = form == "--mem" and layout in ("ranks", "two nodes")
    tight = int(((sum(sizes) if together else max(sizes)) + 5) / 1.8)
    return Case(seed, body, shape, form, ending, tight, layout == "own option")


def script(seeds: Iterable[int]) -> str:
    """For root, in an empty folder at `SITE`."""
    return DRIVER + "".join(case(seed).driver() for seed in seeds)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What `script` printed about one seed."""

    seed: int | str
    output: str

    def said(self, label: str) -> str:
        return "\n".join(re.findall(rf"^{self.seed} {label}\b.*", self.output, re.MULTILINE))

    def seconds(self, label: str) -> float | None:
        took = re.search(r"took ([\d.]+) ([\d.]+)", self.said(label))
        return float(took[2]) - float(took[1]) if took else None

    def advised(self, source: str) -> list[str]:
        """The options on the last "next time" line: of the job's own report, or of `show`."""
        return re.findall(OPTION, self.said(f"first {source}").rpartition("next time")[2])

    @property
    def survived(self) -> bool:
        return self.seconds("again") is not None and not self.said("again killed")

    @property
    def slowdown(self) -> float:
        ample = self.seconds("ample") or self.seconds("first")
        again = self.seconds("again")
        assert ample, self.said("")
        assert again, self.said("")
        return again / ample
