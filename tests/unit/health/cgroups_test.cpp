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
    std::optional<WallTime> ended;
    int questions = 0;
    Node node{
        parse_hierarchies(fmt::format("1 0 0:1 / {0}/cpuset rw - cgroup cgroup rw,cpuset,noprefix\n"
                                      "2 0 0:2 / {0}/memory rw - cgroup cgroup rw,memory\n"
                                      "3 0 0:2 / {0}/again rw - cgroup cgroup rw,memory\n"
                                      "4 0 0:3 / {0}/unified rw - cgroup2 cgroup2 rw\n",
                                      tree.root())),
        cli::ProcessTable(tree / "proc"),
        [this](const std::string&, bool) {
            ++questions;
            return queue;
        },
        [this](const JobCgroups&) { return ended; }};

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
        namespace fs = std::filesystem;
        fs::last_write_time(here.tree / "cpuset/slurm/uid_5/job_10",
                            fs::file_time_type::clock::now() - 5s);
        const Audit found = here.cleaned(60s);
        CHECK(found.leftovers.at(0).kept_because == "it is younger than 1m00s");
        CHECK(time_to_watch(found, 60s) == 0s);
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

TEST_CASE("a cgroup of unknown age is watched through the grace time, and then removed") {
    Fixture here{"cpuset/slurm/uid_5/job_10/step_0"};
    Audit found = audit(here.node);
    found.leftovers.at(0).contents.age = 0s;  // as when we are the first to look
    clean(found, here.node, 20ms);
    CHECK(found.leftovers.at(0).kept_because == "it may be younger than 20ms");
    CHECK(mentions(report_json(found), "\"age_seconds\": null"));
    CHECK(time_to_watch(found, 20ms) == 20ms);

    bool stays = true;
    SECTION("nothing happens") { stays = false; }
    SECTION("the job is requeued here meanwhile") { here.queue = JobNames{"10"}; }
    SECTION("slurmctld goes down") { here.queue = fail("squeue did not answer"); }
    SECTION("a cgroup is added") {
        std::filesystem::create_directory(here.tree / "cpuset/slurm/uid_5/job_10/step_1");
    }
    watch_and_clean(found, here.node, 20ms);
    CHECK(here.has("cpuset/slurm/uid_5/job_10/step_0") == stays);
    CHECK(found.count(State::removed) == (stays ? 0 : 1));
}

TEST_CASE("a job's record gives its cgroups an age, so they need no watching") {
    Fixture here{"cpuset/slurm/uid_5/job_10"};
    here.ended = wall_now() - 2h;
    const Audit found = here.cleaned(1h);
    CHECK(found.count(State::removed) == 1);
    CHECK(mentions(report_text(found, {}), ">2h0"));
}

TEST_CASE("a job with processes that we cannot see is never called stale") {
    const Fixture here{"unified/system.slice/slurmstepd.scope/job_10/step_0/user/task_0"};
    here.tree.write("unified/system.slice/slurmstepd.scope/job_10/step_0/slurm/cgroup.procs",
                    "0\n");
    CHECK(here.cleaned().count(State::uncertain) == 1);
    CHECK(here.has("unified/system.slice/slurmstepd.scope/job_10/step_0/user/task_0"));
}

TEST_CASE("Slurm's scope is found wherever PID 1 is, and another pod's is not") {
    struct Case {
        std::string mount_root;
        std::string init;
        std::string slice;
    };
    const std::string pod = "/kubepods.slice/pod1.slice";
    for (const auto& [root, init, slice] : std::vector<Case>{
             {"/", pod + "/cri-1.scope", pod + "/system.slice"},
             {"/", pod + "/system.slice/slurmstepd.scope/slurmd", pod + "/system.slice"},
             {"/", pod + "/cri-1.scope", pod + "/named-by-CgroupSlice"},
             {"/", pod + "/cri-1.scope", "/system.slice"},  // Slurm 22.05
             {"/", "/kubepods/burstable/pod1/c1", "/kubepods/burstable/pod1/system.slice"},
             {"/", "/system.slice/docker-1.scope/init.scope",
              "/system.slice/docker-1.scope/system.slice"},
             {"/docker/1", "/docker/1/a/init", "/a/system.slice"},
             {"/../..", "/../../a/b/init", "/a/b/system.slice"}}) {
        INFO(init << " with Slurm in " << slice);
        const TempTree tree;
        for (const std::string& job :
             {slice + "/slurmstepd.scope/job_7",
              std::string("/kubepods.slice/pod2.slice/system.slice/slurmstepd.scope/job_8")}) {
            std::filesystem::create_directories(tree.root() + job);
        }
        const CgroupMount mount{CgroupVersion::v2, "rw", root, tree.root()};
        const auto jobs = find_job_folders(mount, {{"", init}});
        REQUIRE(jobs.size() == 1);
        CHECK(jobs[0].job == "7");
    }
}

TEST_CASE("where Slurm's cgroups are out of sight, finding none is no all-clear") {
    const TempTree tree;
    const auto visible = [&](CgroupVersion version, const char* root, const char* init) {
        return check_slurm_is_visible({{version, "rw,memory", root, tree.root()}},
                                      {{version == CgroupVersion::v1 ? "memory" : "", init}})
            .has_value();
    };
    for (const CgroupVersion version : {CgroupVersion::v1, CgroupVersion::v2}) {
        CHECK(visible(version, "/", "/init.scope"));
        CHECK(visible(version, "/../..", "/../../init.scope"));
        CHECK(visible(version, "/../..", "/"));
        CHECK_FALSE(visible(version, "/", "/../../init.scope"));
        CHECK_FALSE(visible(version, "/docker/1", "/docker/12"));
    }
    CHECK(check_slurm_is_visible({}, {{"", "/"}}));
    CHECK_FALSE(check_slurm_is_visible({}, {{"", "/init.scope"}}));
}

TEST_CASE("a cgroup mount hides an earlier one in its place") {
    const auto mounts = parse_cgroup_mounts(
        "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
        "2 1 0:1 /pod /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
    CHECK(find_mount(mounts, "")->folder_of("/pod/job_1") == "/sys/fs/cgroup/job_1");
}
