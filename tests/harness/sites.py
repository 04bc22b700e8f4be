"""A site's choices, and the configuration files that follow from them."""

import dataclasses
from collections.abc import Mapping

NODES = ("n1", "n2")
STATE = "/run/highwater"
EPILOG = "/etc/slurm/epilog"
EPILOG_COPIES = "/var/spool/epilog"
CONTROLLER_FILES = {"/etc/slurm/slurm.conf"}

# Two cores pose as 128 a node, so that no test queues behind another.
SLURM_CONF = {
    "ClusterName": "test",
    "SlurmctldHost": "guest(127.0.0.1)",
    "SlurmUser": "root",
    "StateSaveLocation": "/var/spool/slurmctld",
    "SlurmctldLogFile": "/var/log/slurm/slurmctld.log",
    "SlurmctldPidFile": "/run/slurmctld.pid",
    "SlurmdSpoolDir": "/var/spool/slurmd-%n",
    "SlurmdLogFile": "/var/log/slurm/slurmd-%n.log",
    "SlurmdPidFile": "/run/slurmd-%n.pid",
    "SlurmdParameters": "config_overrides",
    "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=100000,bf_interval=2",
    "PriorityType": "priority/basic",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core_Memory",
    "DefMemPerNode": "1100",
    "MessageTimeout": "60",
    "ReturnToService": "2",
    "KillWait": "5",
    "UnkillableStepTimeout": "400",  # A starved guest takes minutes to kill 5,000 processes.
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "ProctrackType": "proctrack/cgroup",
    "TaskPlugin": "task/cgroup",
    "Epilog": EPILOG,
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "AccountingStorageTRES": "fs/mem_pss,fs/mem_low,fs/mem_high,fs/mem_node",
    "JobAcctGatherType": "jobacct_gather/highwater",
    "JobAcctGatherFrequency": "5",
}
CGROUP_CONF = {"ConstrainRAMSpace": "yes", "ConstrainSwapSpace": "yes"}

# Keeps what each run of a job showed its Epilog, as JOB.NODE.RUN, and clears the job's files.
EPILOG_SCRIPT = """#!/bin/bash
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
folder={state}/jobs/$SLURM_JOB_ID
run=0
while [ -e "{copies}/$SLURM_JOB_ID.$SLURMD_NODENAME.$run" ]; do run=$((run + 1)); done
copy={copies}/$SLURM_JOB_ID.$SLURMD_NODENAME.$run
cp -aL "$folder" "$copy.part" 2>/dev/null || mkdir -p "$copy.part"
(
:
{extra}
) >"$copy.part/epilog.out" 2>&1
rm -f {{/dev/shm,/scratch}}/"$SLURM_JOB_ID"{{,.*}}
mv "$copy.part" "$copy"
"""


def _lines(defaults: Mapping[str, str | None], overrides: Mapping[str, str | None]) -> str:
    merged: dict[str, str | None] = {**defaults, **overrides}
    return "".join(f"{key}={value}\n" for key, value in merged.items() if value is not None)


@dataclasses.dataclass(frozen=True)
class Site:
    """Departures from a site with both plugins, proctrack/cgroup and memory limits."""

    slurm: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    """Lines of slurm.conf. None removes one."""
    cgroup: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    """Lines of cgroup.conf."""
    spank: str | None = ""
    """Settings on Highwater's line of plugstack.conf. None removes the line."""
    plugstack: str = ""
    """Further lines of plugstack.conf."""
    epilog: str = ""
    """More bash for the Epilog. `Job.epilog_output` returns what it printed."""
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """For slurmd, and so for slurmstepd."""
    node: str = "CPUs=128 Sockets=2 CoresPerSocket=64 RealMemory=256000"
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Further files by path, such as acct_gather.conf. The next site removes them."""

    def state_folder(self, node: str) -> str:
        settings = dict(word.partition("=")[::2] for word in (self.spank or "").split())
        return settings.get("dir", STATE).replace("%n", node)

    def render(self, cgroup_version: str) -> dict[str, str]:
        # The weights send a one-node job to n1.
        nodes = "".join(
            f"NodeName={name} NodeHostname=guest NodeAddr=127.0.0.1 Port={17000 + number} "
            f"Weight={number} {self.node}\n"
            for number, name in enumerate(NODES, 1)
        )
        partition = "PartitionName=all Nodes=ALL Default=YES\n"
        spank = "" if self.spank is None else f"optional spank_highwater.so {self.spank}\n"
        cgroup = {"CgroupPlugin": f"cgroup/{cgroup_version}", **CGROUP_CONF}
        state = self.state_folder("${SLURMD_NODENAME}")
        return {
            "/etc/slurm/slurm.conf": _lines(SLURM_CONF, self.slurm) + nodes + partition,
            "/etc/slurm/cgroup.conf": _lines(cgroup, self.cgroup),
            "/etc/slurm/plugstack.conf": f"{spank}{self.plugstack}\n",
            "/etc/default/slurmd": _lines(self.environment, {}),
            EPILOG: EPILOG_SCRIPT.format(state=state, copies=EPILOG_COPIES, extra=self.epilog),
            **self.files,
        }


def stock(plugin: str, **slurm: str | None) -> Site:
    """A site without Highwater, using jobacct_gather/`plugin`."""
    return Site(slurm={"JobAcctGatherType": f"jobacct_gather/{plugin}", **slurm}, spank=None)


TWO_NODES = Site(spank=f"dir={STATE}/%n")
"""The two slurmd share a machine, so a job on both needs a state folder for each."""

MAILED = Site(
    slurm={"MailProg": "/usr/bin/highwater-mail"},
    files={
        "/usr/local/bin/mail": "#!/bin/sh\n"
        '{ echo "$2"; cat; } >"/scratch/$3.$$" &&\n'
        'mv "/scratch/$3.$$" "/scratch/$3.$SLURM_JOB_MAIL_TYPE"\n'
    },
)
"""Each mail becomes a file ADDRESS.TYPE in /scratch, with its subject as the first line."""

CONTAIN = Site(slurm={"PrologFlags": "contain"})

_OLD_KERNEL = "/usr/local/lib/stand_in_old_kernel.so"
NO_PEAK_COUNTER = Site(environment={"LD_PRELOAD": _OLD_KERNEL})
"""cgroup v2 as before Linux 5.19."""

LOSES_THE_CPU = Site(
    spank="probe=no",
    environment={"LD_PRELOAD": f"{_OLD_KERNEL}:/usr/local/lib/stand_in_lost_cpu.so"},
)
"""No probe or peak counter. A test can stall the sampler between reading a step and its job."""

# Only jobs that ask for polls get any, so that none falls into a spike by chance.
OVER_MEMORY_KILL = Site(
    slurm={
        "TaskPlugin": "task/none",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobAcctGatherFrequency": "900",
    }
)
