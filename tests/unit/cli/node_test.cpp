// This node's jobs, from made-up cgroups and state folders.
#include <fmt/core.h>

#include <cmath>

#include "cli/jobs/records.hpp"
#include "cli/metrics/job_metrics.hpp"
#include "cli/top/job_table.hpp"
#include "cli/top/trend.hpp"
#include "common/record/json.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

// It has the files of both versions, and this process as its member.
void make_cgroup(const TempTree& tree, const std::string& folder, Bytes anonymous, Bytes cache) {
    std::string stat = "kernel 0\n";
    for (const char* prefix : {"", "total_"}) {
        stat += fmt::format(
            "{0}active_anon {1}\n{0}inactive_anon 0\n{0}active_file {2}\n{0}inactive_file 0\n",
            prefix, anonymous.count, cache.count);
    }
    tree.write(folder + "/memory.stat", stat);
    for (const char* name : {"/memory.current", "/memory.usage_in_bytes"}) {
        tree.write(folder + name, std::to_string((anonymous + cache).count));
    }
    tree.write(folder + "/memory.max", std::to_string(gib(1).count));
    tree.write(folder + "/cgroup.procs", fmt::format("{}\n", getpid()));
}

Node node_in(const TempTree& tree, CgroupVersion version, uid_t viewer = 0) {
    return {tree / "state",
            {{version, "rw,memory", "/", tree / "cgroup"}},
            [] { return "n1"; },
            viewer};
}

Record record_of(std::uint32_t id, Bytes need) {
    Record record;
    record.job.id = id;
    record.usage.need = Need{need, need, need};
    return record;
}

Moment moment(Milliseconds time, Bytes need) {
    Moment made{WallTime(time), {}};
    made.held.anonymous = need;
    return made;
}

RunningJob job_at(std::string id, Moment now) {
    RunningJob job;
    job.id = std::move(id);
    job.now = now;
    job.limit = mib(1000);
    return job;
}

}  // namespace

TEST_CASE("cgroups alone show this node's jobs, without slurmstepd and without leftovers") {
    const TempTree tree;
    const std::string scope = "cgroup/system.slice/n1_slurmstepd.scope";
    make_cgroup(tree, scope + "/job_7", mib(203), mib(50));
    make_cgroup(tree, scope + "/job_7/step_0/slurm", mib(3), {});
    make_cgroup(tree, scope + "/sEKNKTV3WPV500", mib(600), {});
    make_cgroup(tree, scope + "/sEKNKTV3WPV500/step_0/user", mib(600), {});
    make_cgroup(tree, scope + "/system", mib(9), {});
    tree.write(scope + "/job_5/step_0/cgroup.procs", "");
    make_cgroup(tree, "cgroup/system.slice/n2_slurmstepd.scope/job_8/step_0", mib(1), {});

    const auto jobs = running_jobs(node_in(tree, CgroupVersion::v2)).value();
    REQUIRE(jobs.size() == 2);
    CHECK(jobs[0].id == "sEKNKTV3WPV500");
    CHECK(jobs[1].id == "7");
    CHECK(jobs[1].need() == mib(200));
    CHECK(jobs[1].cache == mib(50));
    CHECK(jobs[1].limit == gib(1));
    CHECK_FALSE(jobs[1].peak());
}

TEST_CASE("on v1 a user sees the jobs under their own uid") {
    const TempTree tree;
    make_cgroup(tree, "cgroup/slurm/uid_2001/job_1", mib(10), {});
    make_cgroup(tree, "cgroup/slurm/uid_2002/job_2", mib(20), {});
    const auto jobs = running_jobs(node_in(tree, CgroupVersion::v1, 2002)).value();
    REQUIRE(jobs.size() == 1);
    CHECK(jobs[0].need() == mib(20));
}

TEST_CASE("a requeued job's live record wins, and is brought up to date from its cgroup") {
    const TempTree tree;
    make_cgroup(tree, "job", mib(300), {});
    Record live = record_of(7, mib(100));
    live.source = Source::cgroup_v2;
    live.cgroup = tree / "job";
    tree.write("state/live/7/1.batch.checkpoint", to_json(live));
    tree.write("state/jobs/7/record.json", to_json(record_of(7, mib(900))));

    const FoundRecord found = find_on_node(tree / "state", {7}).value().value();
    CHECK(found.live);
    CHECK(found.record.usage.need == Need{mib(300), mib(300), mib(300)});
}

TEST_CASE("array tasks and heterogeneous components are found under their own ids") {
    const TempTree tree;
    for (const std::uint32_t id : {11U, 12U, 21U}) {
        Record record = record_of(id, mib(1));
        (id < 20 ? record.job.array_id : record.job.het_leader) = id / 10 * 10;
        (id < 20 ? record.job.array_task : record.job.het_offset) = id % 10;
        tree.write(fmt::format("jobs/{}/record.json", id), to_json(record));
    }
    const auto find = [&](const char* id) {
        const auto found = find_on_node(tree.root(), JobId::parse(id).value()).value();
        return found ? found->record.job.id : 0;
    };
    CHECK(find("10_2") == 12);
    CHECK(find("20+1") == 21);
    CHECK(find("9_2") == 0);
    CHECK(find("10+1") == 0);
}

TEST_CASE("a damaged record is an error, not an absence") {
    const TempTree tree(
        {{"jobs/1/record.json", "{\"format\":1,"}, {"jobs/2/record.json", "{\"format\":2}"}});
    CHECK(mentions(find_on_node(tree.root(), {1}).error().message, "--from=accounting"));
    CHECK(mentions(find_on_node(tree.root(), {2}).error().message, "upgrade"));
}

TEST_CASE("the trend follows a ramp, and passes over a spike and a start-up") {
    const double rate = growth_rate({moment(0s, {}), moment(100s, mib(200))}).value();
    CHECK(std::lround(rate) == 2L * 1024 * 1024);
    CHECK(time_to_fill(mib(120), rate) == 1min);

    CHECK(growth_rate({moment(0s, {}), moment(1s, mib(200)), moment(10s, mib(200))}) == 0);
    CHECK(growth_rate({moment(0s, mib(50)), moment(28s, mib(50)), moment(29s, gib(4)),
                       moment(30s, mib(50))}) == 0);
    CHECK_FALSE(growth_rate({moment(0s, mib(50))}));
    CHECK_FALSE(time_to_fill(mib(1), -rate));
}

TEST_CASE("top gives the time to the limit, and fits its terminal") {
    JobTable table;
    table.update({job_at("1", moment(0s, mib(100)))});
    std::vector<RunningJob> jobs{job_at("1", moment(10s, mib(200)))};
    for (const char* id : {"2", "3", "4"}) jobs.push_back(job_at(id, moment(10s, mib(1))));
    table.update(jobs);
    CHECK(mentions(table.lines({}).at(1), "+600M/min"));
    CHECK(mentions(table.lines({}).at(1), "1m20s"));

    const auto lines = table.lines({.interactive = true, .columns = 30, .rows = 5});
    CHECK(lines.at(1).size() == 29);
    CHECK(lines.back() == "and 2 more");
}

TEST_CASE("jobs beyond the bound count only in the totals, and the unknown gets no sample") {
    std::vector<RunningJob> jobs{job_at("1", moment(0s, kib(2))), job_at("2", moment(0s, kib(1)))};
    const std::string text = running_metrics(jobs, 1);
    CHECK(mentions(text, "highwater_job_need_bytes{job_id=\"1\",user=\"\"} 2048\n"));
    CHECK_FALSE(mentions(text, "job_id=\"2\""));
    CHECK(mentions(text, "highwater_node_need_bytes 3072\n"));
    CHECK(mentions(text, "highwater_jobs_omitted 1\n"));
    CHECK_FALSE(mentions(text, "highwater_job_oom_kills"));
}
