"""Times `highwater advise` on many accounting rows, which a stand-in for sacct replays.

Usage: python3 tests/bench/advise.py PATH/TO/highwater
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

# Only the call that asks for steps gets rows. They must have the fields that it names.
FIELDS = """JobID JobIDRaw State ExitCode Submit Start End ElapsedRaw NNodes NTasks AllocTRES UID
    NodeList TRESUsageInMax TRESUsageInMaxNode TRESUsageInTot TRESUsageOutMax TRESUsageOutMaxNode
    TRESUsageOutMin TRESUsageOutTot User Account Partition JobName Comment SubmitLine
    ReqCPUS TotalCPU TimelimitRaw Cluster""".split()
SACCT = f"""#!/bin/sh
case "$*" in *--allocations*) exit ;; esac
for word; do
    case $word in
    --delimiter=*) delimiter=${{word#*=}} ;;
    --format=*) [ "$word" = --format={",".join(FIELDS)} ] || exit 1 ;;
    esac
done
exec sed "s/;/$delimiter/g" "$(dirname "$0")/rows"
"""


def out_cells(need: int, request: int) -> tuple[str, str, str]:
    """The maximum, the minimum and the total that a step on one node leaves in accounting."""
    held = need + (3 << 20)
    shared = f"energy=0,fs/disk=1234,mem={need}"
    return (
        f"{shared},fs/mem_pss=4194304,node={held + (4 << 20)},pages={held},vmem={need}",
        f"{shared},fs/mem_node={request},fs/mem_pss=0,pages=4,vmem=2",
        f"{shared},pages=1",
    )


def write_rows(path: Path, jobs: int) -> None:
    """An array in which each task has a batch step, an extern step and one srun."""
    sizes = random.Random(1)
    shape = (
        "COMPLETED;0:0;1699999999;1700000000;1700003600;3600;1;1;cpu=1,mem=16000M,node=1;1000;n1"
    )
    with path.open("w") as rows:
        for job in range(1, jobs + 1):
            rows.write(
                f"1_{job};{job};{shape};;;;;;;;;;;sweep;;sbatch sweep.sh;1;02:57:00;120;main\n"
            )
            for step in ("batch", "extern", "0"):
                size = int(sizes.lognormvariate(20, 0.5))
                usage = f"cpu=00:59:00,fs/disk=123456,fs/mem_node={size},mem={size},vmem={size}"
                most, least, total = out_cells(size, 16000 << 20)
                out = f"{most};mem=n1;{least};{total}"
                rows.write(f"1_{job}.{step};{job}.{step};{shape};{usage};mem=n1;{usage};{out};")
                rows.write(f";;;{step};;;1;59:00.000;;main\n")


def main(highwater: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sacct = Path(folder, "sacct")
        sacct.write_text(SACCT)
        sacct.chmod(0o755)
        for rows in (10_000, 100_000, 1_000_000):
            write_rows(Path(folder, "rows"), rows // 4)
            done = subprocess.run(
                ["time", "-f", "%e s, %M KiB", highwater, "advise", "1", "--format=json"],
                env={**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"},
                capture_output=True,
                text=True,
                check=True,
            )
            assert json.loads(done.stdout)["measured_runs"] == rows // 4
            print(f"{rows:>9,} rows: {done.stderr.strip()}, the stand-in included")


if __name__ == "__main__":
    main(sys.argv[1])
