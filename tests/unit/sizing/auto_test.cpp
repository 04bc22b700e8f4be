// --mem-auto: which runs belong together, and what they call for.
#include "common/advice/sizing.hpp"
#include "common/render/sizing_text.hpp"
#include "common/slurm/past_runs.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/rows.hpp"
#include "tests/unit/records.hpp"

using namespace highwater;

namespace {

PastRuns runs_needing(const std::vector<std::uint64_t>& needs, const JobShape& shape = {}) {
    PastRuns past;
    for (const std::uint64_t need : needs) past.add({"align", shape, 1, mib(need), true});
    return past;
}

Bytes granted(const PastRuns& past, std::uint64_t request, const JobShape& shape = {}) {
    return past.size("align", shape, {Per::node, mib(request)}).option.size;
}

}  // namespace

TEST_CASE("names that differ by a sample or a number are one") {
    CHECK(name_family("nf-ALIGN_(s1)") == name_family("nf-align_(liver (left))"));
    CHECK(name_family("sim_7_of_9") == name_family("sim_120_of_500"));
    CHECK(name_family("Bob's") == name_family("bob`s"));
    CHECK(name_family("nf-ALIGN_(s1)") != name_family("nf-SORT_(s1)"));
    CHECK(name_family("nf-PASS1_(s1)") != name_family("nf-PASS2_(s1)"));
    for (const char* name : {"", "wrap", "bash", "sbatch", "job.sh", "2024-01",
                             "0f8fad5b-d9cb-469f-a165-70867728950e"}) {
        CHECK(name_family(name).empty());
    }
}

TEST_CASE("the margin is the manual's") {
    // 1000 and 5%, 64, (1000 - 800) / 2, and (9000 - 1000) / 8.
    CHECK(granted(runs_needing({700, 800, 1000, 800}), 9000) == mib(1050 + 64 + 100 + 1000));
    CHECK(granted(runs_needing(std::vector<std::uint64_t>(100, 1000)), 9000) ==
          mib(1050 + 64 + 40));
}

TEST_CASE("the request stands with too little history, or too little to gain") {
    CHECK(granted(runs_needing({100, 100}), 2000) == mib(2000));
    CHECK(granted(runs_needing({1500, 1500, 1500}), 2000) == mib(2000));
    CHECK(granted(runs_needing({100, 100, 3000}), 2000) == mib(2000));
}

TEST_CASE("the user is told why a request stands") {
    const auto said = [](const std::vector<std::uint64_t>& needs, Per per = Per::node) {
        const JobShape shape{1, 2};
        const MemoryOption request{per, mib(2000)};
        return sizing_text(runs_needing(needs, shape).size("align", shape, request), request);
    };
    CHECK(mentions(said({}), "no run of this name and shape"));
    CHECK(mentions(said({100, 100}), "would save too little, going by 2 runs"));
    CHECK(mentions(said({1500, 1500, 1500}), "would save too little, going by 3 runs"));
    CHECK(mentions(said({100, 100, 3000}), "may be too little"));
    CHECK(mentions(said({100, 100, 3000}, Per::cpu), "would save too little"));
}

TEST_CASE("one or two runs cut a request only if that halves it") {
    CHECK(granted(runs_needing({100}), 16'000) == mib(300 + 1024));
    CHECK(granted(runs_needing({100, 2000}), 16'000) == mib(6000 + 1024));
    CHECK(granted(runs_needing({100, 3000}), 16'000) == mib(16'000));

    PastRuns notebook;
    notebook.add({.family = "align", .shape = {}, .need = mib(100), .idle = true});
    CHECK(granted(notebook, 16'000) == mib(16'000));
}

TEST_CASE("runs of another shape are not mixed in") {
    const PastRuns past = runs_needing({100, 100, 100}, {1, 4, 4});
    CHECK(granted(past, 2000, {1, 4, 4}) < mib(2000));
    for (const JobShape& other : {JobShape{2, 4, 4}, {1, 8, 4}, {1, 4, 1}}) {
        CHECK(granted(past, 2000, other) == mib(2000));
    }
    const Bytes each = past.size("align", {1, 4, 4}, {Per::cpu, mib(500)}).option.size;
    CHECK(each == rounded_up(granted(past, 2000, {1, 4, 4}) / 4, mib(1)));
}

TEST_CASE("a run that was cut short raises the size, until the same job completes") {
    PastRuns past = runs_needing({100, 100});
    past.add({"align", {}, 7, mib(900), false});
    CHECK(granted(past, 4000) == mib(4000));
    past.add({"align", {}, 8, mib(100), true});
    CHECK(past.size("align", {}, {Per::node, mib(4000)}).largest == mib(900));
    past.add({"align", {}, 7, mib(500), true});
    CHECK(past.size("align", {}, {Per::node, mib(4000)}).largest == mib(500));
}

TEST_CASE("an outlier is forgotten in time") {
    std::vector<std::uint64_t> needs(PastRuns::latest, 100);
    needs.front() = 1900;
    CHECK(granted(runs_needing(needs), 2000) == mib(2000));
    needs.push_back(100);
    CHECK(granted(runs_needing(needs), 2000) < mib(200));
}

TEST_CASE("a past run has room for its mapped files, and a kill counts for the advice after it") {
    Record record = step_record("batch", 100);
    record.usage.mapped_files = mib(300);
    const auto mapping = past_run(run_of(record), {}, {});
    CHECK(mapping->completed);
    CHECK(distance(mapping->need, mib(400)) < mib(1));

    record = step_record("batch", 1000);
    record.usage.oom_kills = record.steps.front().usage.oom_kills = 1;
    const auto killed = past_run(run_of(record), {}, {});
    CHECK_FALSE(killed->completed);
    CHECK(killed->need >= mib(2000));
}

TEST_CASE("a stock plugin's runs never lower a request") {
    PastRuns past;
    for (int run = 0; run < 5; ++run) {
        past.add(past_run(run_of(rows::stock(4, 1000)), {}, {}).value());
    }
    CHECK(past.size("solver", {}, {Per::node, mib(1000)}).option.size == mib(1000));
}

TEST_CASE("a name is not lowered again to a size at which it failed and then passed with more") {
    PastRuns past;
    const auto add = [&](std::uint32_t job, std::uint64_t request, bool failed) {
        past.add({"align", {}, job, mib(100), !failed, mib(request), failed});
    };
    for (std::uint32_t job = 1; job <= 3; ++job) add(job, 2000, false);
    REQUIRE(granted(past, 2000) < mib(500));
    add(4, 500, true);
    add(4, 2000, false);
    CHECK(granted(past, 2000) == mib(2000));
    add(5, 500, false);  // so it does not always fail with that much
    CHECK(granted(past, 2000) == mib(1000));
}

TEST_CASE("a job's tasks come from its command line or its steps") {
    SacctJob job;
    job.cpus = job.requested_cpus = 8;
    const auto tasks = [&](const char* line) {
        job.submit_line = line;
        return shape_of(job).tasks;
    };
    CHECK(tasks("sbatch -n4 -c2 x.sh") == 4U);
    CHECK(tasks("sbatch --ntasks-per-node=2 --ntasks 4 x.sh") == 4U);
    CHECK(tasks("sbatch --cpus-per-task=8 --wrap head -n 2") == 1U);
    CHECK_FALSE(tasks("sbatch x.sh -n 1000"));

    SacctStep& step = job.steps.emplace_back();
    step.id = "0";
    step.cpus = 8;
    step.tasks = 2;
    CHECK(tasks("sbatch x.sh") == 2U);
}
