"""Seeded pipelines, to be run once with ample memory and once with --mem-retry and --mem-auto."""

import dataclasses
import random
import re
import shlex

from .cluster import Cluster
from .host import poll
from .retries import make_history, new_name

AMPLE = 300
"""MiB for each node, CPU or GPU. It is also the request that --mem-auto lowers."""

LOWERED = "lowered"


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    script: str
    """`{need}` stands for a size that fits in AMPLE, and not in the first run's request."""
    options: str = ""
    form: str = "--mem"
    retry: str = "--mem-retry"
    succeeds: bool = True


HOLD = "burn hold {need}; echo status $?"
KINDS = (
    Kind("plain", HOLD),
    Kind("array", "burn hold $((SLURM_ARRAY_TASK_ID == 2 ? {need} : 1)) && echo held", "-a 1-2"),
    Kind("on-two-nodes", "srun burn hold {need} && echo held", "-N2"),
    Kind("unchecked-step", f"srun -N1 -n1 -w n2 {HOLD}", "-N2", "--mem-per-cpu"),
    Kind("per-gpu", f"srun {HOLD}", "--gres=gpu:1", "--mem-per-gpu"),
    Kind("hangs", "burn hold {need} || sleep 1000; echo held", retry="--mem-retry=100M"),
    Kind("fails", "burn hold {need} && echo held; exit 3", succeeds=False),
    Kind("cancelled", "burn hold {need} || exit; scancel $SLURM_JOB_ID; sleep 99", succeeds=False),
    Kind(LOWERED, "burn hold $(({need} + 150)) && echo held"),
)


@dataclasses.dataclass(frozen=True)
class Stage:
    kind: Kind
    need: int
    dependency: str = ""
    """Such as "afterok". It is on the stage with the index `after`."""
    after: int = 0


def pipeline(seed: int) -> list[Stage]:
    """One stage of each kind in a seeded order, and some whose dependency must never be met."""
    chance = random.Random(seed)
    stages: list[Stage] = []
    for kind in chance.sample(KINDS, len(KINDS)):
        stage = Stage(kind, chance.randint(42, 50))
        if len(stages) >= 3:
            after = chance.randrange(len(stages))
            met = ["afterok" if stages[after].kind.succeeds else "afternotok"] * 2
            met += ["afterany", "after"]
            if LOWERED not in (kind.name, stages[after].kind.name):
                met.append("singleton")
            stage = dataclasses.replace(stage, dependency=chance.choice(met), after=after)
        stages.append(stage)

    for index, stage in enumerate(stages.copy()):
        unmet = "afternotok" if stage.kind.succeeds else "afterok"
        stages.append(Stage(Kind("unreached", "echo reached"), 0, unmet, index))
        if stage.kind.name == "array":
            stages.append(Stage(Kind("merge", "echo merged"), 0, "afterok", index))
            stages.append(Stage(Kind("next", "echo next", "-a 2"), 0, "aftercorr", index))
    return stages


@dataclasses.dataclass
class Run:
    """A pipeline that has been submitted. With `history`, a job name, its memory is tight."""

    cluster: Cluster
    stages: list[Stage]
    history: str | None = None
    ids: list[str] = dataclasses.field(default_factory=list)
    folder: str = ""

    def submit(self) -> None:
        """The jobs are held until all are in, so that no run of theirs sizes a later one."""
        self.folder = self.cluster.new_folder()
        names: list[str] = []
        for index, stage in enumerate(self.stages):
            kind = stage.kind
            name = f"{self.folder}-{index}"
            memory = f"{kind.form}=40 {kind.retry}" if self.history else f"{kind.form}={AMPLE}"
            if self.history and kind.name == LOWERED:
                name, memory = self.history, f"--mem={AMPLE} --mem-auto"

            # A stage begins its output with that of the stage that it has waited for.
            script = re.sub(
                "srun|scancel", r"flock -s . \g<0>", kind.script.format(need=stage.need)
            )
            waits = ""
            if stage.dependency == "singleton":
                name, waits = names[stage.after], "-d singleton"
            elif stage.dependency:
                waits = f"-d {stage.dependency}:{self.ids[stage.after]}"
            if stage.dependency not in ("", "after"):
                task = "$SLURM_ARRAY_TASK_ID" if stage.dependency == "aftercorr" else "*"
                script = f"cat {stage.after}.{task}.out; {script}"

            call = (
                f"sbatch --parsable --hold --kill-on-invalid-dep=yes -J {name} {waits} {memory} "
                f"{kind.options} -o {index}.%a.out -e {index}.%a.err --wrap {shlex.quote(script)}"
            )
            self.ids.append(self.cluster.run(call, user="user1", folder=self.folder).stdout.strip())
            names.append(name)
        self.cluster.run(f"scontrol release {','.join(self.ids)}")

    def restart_controller(self) -> None:
        """An srun or scancel whose call is cut off fails at any size, so those are waited for."""
        self.cluster.run("flock -o . systemctl restart slurmctld", folder=self.folder, timeout=600)

    def outcome(self) -> tuple[list[str], str]:
        """Wait for the end. Returns each job's last state, and all the last runs' output."""
        jobs = ",".join(self.ids)
        left = f"squeue -hj {jobs} -o %i"
        poll(lambda: not self.cluster.run(left).stdout, "the pipeline to end", 1200, pause=10)

        rows = self.cluster.run(f"squeue -hr -t all -j {jobs} -o '%F %K %T'").stdout.splitlines()
        states = [
            f"{self.ids.index(job):02} {self.stages[self.ids.index(job)].kind.name} {rest}"
            for job, rest in (row.split(maxsplit=1) for row in rows)
        ]
        return sorted(states), self.cluster.run("tail -n +1 *.out", folder=self.folder).stdout

    def errors(self) -> str:
        """What the last runs left on stderr, which says why a job was not retried."""
        return self.cluster.run("grep . *.err", folder=self.folder, check=False).stdout

    def stages_run_again(self) -> set[str]:
        files = self.cluster.run("ls *.err.run-1", folder=self.folder).stdout.split()
        return {self.stages[int(name.partition(".")[0])].kind.name for name in files}


def run_twice(cluster: Cluster, seed: int) -> tuple[tuple[list[str], str], Run]:
    """The outcome with ample memory, and a run with too little that slurmctld was restarted in."""
    name = new_name()
    make_history(cluster, name, [1, 2, 3], f"--mem={AMPLE}")
    ample, tight = Run(cluster, pipeline(seed)), Run(cluster, pipeline(seed), history=name)
    ample.submit()
    expected = ample.outcome()

    tight.submit()
    first_kill = "until grep -qs 'out of memory' *.err*; do sleep 2; done"
    cluster.run(first_kill, folder=tight.folder)
    tight.restart_controller()
    return expected, tight
