#include <sys/file.h>

#include "cli/cgroups/report.hpp"
#include "cli/metrics/cgroup_metrics.hpp"
#include "common/base/file.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/health/fake_proc.hpp"

using namespace highwater;
using namespace highwater::cgroups;

namespace {

using Names = std::vector<std::string>;

// A hybrid node in a folder. Its cgroups are bare folders, so that rmdir works as on the real ones.
struct Fixture {
    TempTree tree;
    Result<JobNames> queue = JobNames{};
    int questions = 0;
    Node node{
        parse_hierarchies(fmt::format("1 0 0:1 / {0}/cpuset rw - cgroup cgroup rw,cpuset,noprefix\n"
                                      "2 0 0:2 / {0}/memory rw - cgroup cgroup rw,memory\n"
                                      "3 0 0:2 / {0}/again rw - cgroup cgroup rw,memory\n"
                                      "4 0 0:3 / {0}/unified rw - cgroup2 cgroup2 rw\n",
                                      tree.root())),
        cli::ProcessTable(tree / "proc"), [this](const std::string&, bool) {
            ++questions;
            return queue;
        }};

    Fixture(std::initializer_list<std::string> cgroups) {
        add_process(tree, {1, "systemd"});
        for (const std::string& cgroup : cgroups)
            std::filesystem::create_directories(tree / cgroup);
    }

    [[nodiscard]] bool has(const std::string& cgroup) const { return exists(tree / cgroup); }

    [[nodiscard]] Audit cleaned(Milliseconds grace = 0s) const {
        Audit found = audit(node);
        clean(found, node, grace);
        return found;
    }
};

Names jobs_in(const Audit& found) {
    Names names;
    for (const Leftover& each : found.leftovers)
        names.push_back(each.cgroups.node + ":" + each.cgroups.job);
    return names;
}

}  // namespace

TEST_CASE("leftovers are found in every layout that Slurm has, and nowhere else") {
    const Fixture here{"cpuset/slurm/uid_5/job_10/step_0",
                       "memory/slurm/uid_5/job_10",
                       "cpuset/slurm/uid_5/job_9",
                       "cpuset/slurm_gpu_1/uid_5/job_11",
                       "unified/system.slice/slurmstepd.scope/job_12",
                       "unified/hpc.slice/hpc-a.slice/n_2_slurmstepd.scope/s8FX0RK2M4T100",
                       "unified/system.slice/slurmstepd.scope/system",
                       "unified/system.slice/docker-1.scope/system.slice/slurmstepd.scope/job_13",
                       "unified/user.slice/slurmstepd.scope/job_14",
                       "cpuset/slurmish/uid_5/job_15",
                       "cpuset/slurm/uid_5/job_16x"};
    const Audit found = here.cleaned();
    CHECK(jobs_in(found) == Names{":9", ":10", ":12", "gpu_1:11", "n_2:s8FX0RK2M4T100"});
    CHECK(found.leftovers.at(1).controllers == Names{"cpuset", "memory"});
    CHECK(found.count(State::removed) == 5);
    CHECK_FALSE(here.has("memory/slurm/uid_5"));
    CHECK(here.has("memory/slurm"));
    CHECK(here.has("cpuset/slurm/uid_5/job_16x"));
    CHECK(here.has("unified/hpc.slice/hpc-a.slice/n_2_slurmstepd.scope"));
}

TEST_CASE("a job with a slurmstepd is alive, and slurmctld is not troubled") {
    const Fixture here{"cpuset/slurm/uid_5/job_10/step_3"};
    add_process(here.tree, {40, "slurmstepd", "slurmstepd: [10.batch]"});
    add_process(here.tree, {41, "slurmstepd", "slurmstepd: [s8FX0RK2M4T100.0]"});
    add_process(here.tree, {42, "slurmstepd", "slurmstepd: [77.extern stepmgr]"});
    here.tree.write(
        "unified/system.slice/slurmstepd.scope/s8FX0RK2M4T200/step_0/slurm/cgroup.procs", "42\n");
    CHECK(here.cleaned().live_jobs == 2);
    CHECK(here.has("cpuset/slurm/uid_5/job_10/step_3"));
    CHECK(here.questions == 0);
}

TEST_CASE("a user cannot pose as slurmstepd, and job 100 does not stand for job 10") {
    const Fixture here{"cpuset/slurm/uid_5/job_10"};
    add_process(here.tree, {40, "slurmstepd", "slurmstepd: [10.batch]", 1000});
    add_process(here.tree, {41, "slurmstepd", "slurmstepd: [100.0]"});
    CHECK(jobs_in(audit(here.node)) == Names{":10"});
}

TEST_CASE("an empty cgroup is kept unless its job has surely ended") {
    Fixture here{"cpuset/slurm/uid_5/job_10"};
    SECTION("slurmctld lists it") {
        here.queue = JobNames{"10"};
        CHECK(here.cleaned().live_jobs == 1);
    }
    SECTION("slurmctld is down") {
        here.queue = fail("squeue did not answer");
        CHECK(here.cleaned().count(State::uncertain) == 1);
    }
    SECTION("other users' processes are hidden") {
        std::filesystem::remove_all(here.tree / "proc/1");
        CHECK(here.cleaned().count(State::uncertain) == 1);
    }
    SECTION("it is young") {
        CHECK(here.cleaned(60s).leftovers.at(0).kept_because == "it is younger than 1m00s");
    }
    SECTION("the job is requeued here after the audit") {
        Audit found = audit(here.node);
        add_process(here.tree, {40, "slurmstepd", "slurmstepd: [10.extern]"});
        clean(found, here.node, 0s);
        CHECK(found.leftovers.at(0).kept_because == "the job has started here again");
    }
    SECTION("Slurm holds its lock") {
        const auto lock = open_file(here.tree / "cpuset");
        flock(lock.value().get(), LOCK_EX);
        CHECK(mentions(here.cleaned().leftovers.at(0).kept_because, "locked"));
    }
    CHECK(here.has("cpuset/slurm/uid_5/job_10"));
}

TEST_CASE("a job that ends during the audit is no leftover") {
    Fixture here{"cpuset/slurm/uid_5/job_10"};
    here.node.controller = [&](const std::string&, bool) {
        std::filesystem::remove(here.tree / "cpuset/slurm/uid_5/job_10");
        return JobNames{};
    };
    CHECK(audit(here.node).leftovers.empty());
}

TEST_CASE("a survivor in one hierarchy keeps the job's cgroups in all") {
    const Fixture here{"cpuset/slurm/uid_5/job_10"};
    here.tree.write("memory/slurm/uid_5/job_10/step_0/cgroup.procs", "55\n");
    here.tree.write("memory/slurm/uid_5/job_10/memory.usage_in_bytes", "209715200\n");
    here.tree.write("proc/cgroups",
                    "#subsys_name\thierarchy\tnum_cgroups\tenabled\nmemory\t2\t12\t1\n");
    add_process(here.tree, {55, "evil\033[2J"});

    const Audit found = here.cleaned();
    CHECK(here.has("cpuset/slurm/uid_5/job_10"));
    const std::string text = report_text(found, {});
    CHECK(mentions(
        text,
        "1    200M  cpuset,memory\n  running: evil\\x1b[2J (pid 55)\n  kept: it holds processes"));
    CHECK(mentions(text, "7 dying cgroups"));
    CHECK(mentions(audit_metrics(found), "\nhighwater_stale_cgroup_bytes 209715200\n"));
}

TEST_CASE("the Epilog judges its own job, which slurmctld still lists") {
    Fixture here{"cpuset/slurm/uid_5/job_10", "cpuset/slurm/uid_5/job_11"};
    here.queue = JobNames{"10"};
    CHECK(jobs_in(audit_ended_job(here.node, {"10"})) == Names{":10"});
    add_process(here.tree, {40, "slurmstepd", "slurmstepd: [10.extern]"});
    CHECK(audit_ended_job(here.node, {"10"}, 0s).leftovers.empty());
    CHECK(here.questions == 0);
}
