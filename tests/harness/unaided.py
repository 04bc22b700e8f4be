"""Runs jobs under `highwater run` at a real CPU's pace, at a site that has nothing of ours."""

import base64
import dataclasses
import json
import shlex
from collections.abc import Mapping

from .accuracy import Outcome
from .build import portable
from .hard_cases import HardCase
from .real_pace import Files, Machine, Phase
from .sites import Site, stock

COMMAND = "/home/user1/bin/highwater"
STOCK = stock("linux")

UNINSTALL = """rm -rf /usr/bin/highwater* /usr/libexec/highwater /usr/lib/*/highwater \
    /usr/lib/*/slurm-wlm/*highwater*"""


def copying_the_file(machine: Machine, phase: Phase) -> Phase:
    """The same phase, once user1 has copied the portable file to ~/bin, where it stays."""
    files = {"/tmp/portable": base64.b64encode(portable(machine.root)).decode()}
    copy = f"base64 -d /tmp/portable >/tmp/file; as_user install -D /tmp/file {COMMAND}"
    site = dataclasses.replace(phase.site, files=files)
    return Phase(f"{copy}\n{phase.script}", site)


def submit(name: str, options: str, script: str) -> str:
    """Bash that submits a job from the folder `name`, where it leaves `output`."""
    text = shlex.quote(f"#!/bin/bash\nPATH={COMMAND.rpartition('/')[0]}:$PATH\n{script}\n")
    return (
        f"install -d -o user1 {name}\n"
        f"(cd {name}; as_user sbatch -Q -w n1 -o output --open-mode=append {options} <<<{text})"
    )


def _measured(case: HardCase, file: str) -> str:
    return (
        f"{COMMAND} run -o {file}.json bash -c {shlex.quote(case.script)}; echo $? >{file}.status"
    )


def in_jobs(
    cases: Mapping[str, HardCase], *, again: bool = False, site: Site = STOCK, after: str = ""
) -> Phase:
    """All the cases at once. With `again`, each then runs with the request that it was advised."""
    lines = [UNINSTALL]
    lines += [submit(name, case.options, _measured(case, "first")) for name, case in cases.items()]
    lines += ["await_jobs"]
    for name, case in cases.items() if again else ():
        advised = "--mem=$(jq .suggested_mem_mib first.json)"
        lines += [submit(name, f"{case.options} {advised}", _measured(case, "again"))]
    return Phase("\n".join([*lines, after, "await_jobs"]), site)


def outside_jobs(cases: Mapping[str, HardCase], at_once: int = 10) -> Phase:
    """The cases share root's cgroup. Each is given a SLURM_JOB_ID, by which it names its files."""
    lines = []
    for number, (name, case) in enumerate(cases.items(), 900_000):
        script = f"{_measured(case, 'first')}; rm -f {{/dev/shm,/scratch}}/{number}{{,.*}}"
        lines += [
            f"install -d -o user1 {name}",
            f'while [ "$(jobs -r | wc -l)" -ge {at_once} ]; do wait -n; done',
            f"(cd {name}; as_user SLURM_JOB_ID={number} bash -c {shlex.quote(script)} &>output) &",
        ]
    return Phase("\n".join([*lines, "wait"]), STOCK)


def outcomes(cases: Mapping[str, HardCase], files: Files, run: str = "first") -> dict[str, Outcome]:
    return {
        name: Outcome(case.need, json.loads(files[f"{name}/{run}.json"]), None)
        for name, case in cases.items()
    }
