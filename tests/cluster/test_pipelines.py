"""With --mem-retry and --mem-auto, whole pipelines end as they would have with enough memory."""

import re

import pytest

from harness.cluster import Cluster
from harness.host import SOURCE
from harness.pipelines import KINDS, run_twice
from harness.retries import SIZING, make_history, new_name, retries

pytestmark = pytest.mark.site(SIZING)


@pytest.mark.anywhere(worth=80)
def test_a_pipeline_ends_as_with_ample_memory(cluster: Cluster) -> None:
    expected, tight = run_twice(cluster, seed=1)
    assert tight.outcome() == expected, tight.errors()
    assert tight.stages_run_again() == {kind.name for kind in KINDS}


SNAKEFILE = """
rule all:
    input: "small.txt", "large.txt"

rule small:
    output: "small.txt"
    resources: mem_mb=200
    shell: "burn hold 190 && echo done >{output}"

rule LARGE:
    output: "large.txt"
    resources: mem_mb=2000
    shell: "echo $SLURM_MEM_PER_NODE >{output}"
"""


@pytest.mark.guests("22.05-v1")
def test_a_snakemake_workflow_with_one_rule_too_small_and_one_too_large(cluster: Cluster) -> None:
    large = new_name()
    make_history(cluster, f"smk-{large}", [70, 71, 72], "--mem=2000")
    folder = cluster.new_folder()
    cluster.make_folder(f"{folder}/profile", "user1")
    for file in (SOURCE / "examples/snakemake7").iterdir():
        cluster.write(f"{folder}/profile/{file.name}", file.read_text(), file.stat().st_mode)
    cluster.write(f"{folder}/Snakefile", SNAKEFILE.replace("LARGE", large))

    log = cluster.run("snakemake --profile ./profile", user="user1", folder=folder, timeout=900)
    assert "3 of 3 steps (100%) done" in log.stderr
    assert not re.search("Error|Trying to restart", log.stderr)
    assert cluster.read(f"{folder}/small.txt") == "done\n"
    assert retries(cluster.run("cat slurm-*.run-1", folder=folder).stdout)[0][0] == 200
    assert int(cluster.read(f"{folder}/large.txt")) < 1000
