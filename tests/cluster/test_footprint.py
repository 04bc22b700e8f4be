"""What the plugins bring into Slurm's processes."""

import pytest

from harness.cluster import Cluster

IDENTITY = {"plugin_name", "plugin_type", "plugin_version"}
CALLS = ("poll_data", "endpoll", "add_task", "stat_job")
HOOKS = """init init_post_opt local_user_init user_init task_init task_post_fork task_exit exit
    slurmd_exit job_epilog""".split()
FILTERS = ("setup_defaults", "pre_submit", "post_submit")
LOOKED_UP = {
    "cli_filter_highwater": {"init", "fini", *(f"cli_filter_p_{call}" for call in FILTERS)},
    "jobacct_gather_highwater": {"init", "fini", *(f"jobacct_gather_p_{call}" for call in CALLS)},
    "spank_highwater": {"spank_plugin_version", *(f"slurm_spank_{hook}" for hook in HOOKS)},
}


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2", "newer")
@pytest.mark.parametrize("plugin", LOOKED_UP)
def test_a_plugin_exports_only_what_slurm_looks_up(cluster: Cluster, plugin: str) -> None:
    exported = cluster.run(f"nm -Dj --defined-only /usr/lib/*/slurm-wlm/{plugin}.so").stdout
    assert set(exported.split()) == IDENTITY | LOOKED_UP[plugin]
