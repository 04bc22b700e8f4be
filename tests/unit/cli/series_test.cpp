// One piece of advice for many runs.
#include "cli/advise/report.hpp"
#include "cli/advise/workflow.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/rows.hpp"

namespace highwater::cli::series_test {
namespace {

using rows::job_of, rows::measured, rows::step, rows::stock;

Series series_of(std::vector<SacctJob> jobs, bool one_job = false) {
    Series series;
    std::uint32_t id = 0;
    for (SacctJob& job : jobs) {
        if (!one_job) job.facts.id = ++id;
        const Run run = run_of(job);
        series.add(run, advise(run, {}));
    }
    return series;
}

Bytes mem_of(const std::vector<SacctJob>& jobs) {
    return series_of(jobs).advice().value().advice.mem;
}

std::string text_of(const std::vector<SacctJob>& jobs) {
    return joined(series_lines(series_of(jobs), true), "\n");
}

SacctJob named(const std::string& name, SacctJob job) {
    job.facts.name = name;
    return job;
}

TEST_CASE("a quantile is never too low, and under 0.4% too high") {
    Spread spread;
    for (std::uint64_t size = 20'000; size > 0; --size) spread.add(mib(size));
    CHECK(spread.least() == mib(1));
    CHECK(spread.quantile(1) == mib(20'000));
    CHECK(spread.quantile(0.9) >= mib(18'000));
    CHECK(spread.quantile(0.9) < mib(18'072));
}

TEST_CASE("a series is advised what its largest run needs, and the saving counts every node") {
    SacctJob running = job_of({step(gib(3), gib(3))});
    running.ended.reset();
    const Series series =
        series_of({job_of({step(mib(100), mib(100))}),
                   job_of({step(mib(900), mib(1800), {.nodes = 2, .tasks = 2})}, 2), running});
    CHECK(series.counts().runs == 2);
    CHECK(series.counts().yet_to_end == 1);
    CHECK(series.advice().value().advice.mem == mib(1100));
    CHECK(series.freed_gib_hours() == 3 * (4 - 1100.0 / 1024));
}

TEST_CASE("a run that was cut short is left out, unless it is alone or had gone further") {
    CHECK(mem_of({measured(5, 1000, "FAILED")}) == mib(1000));
    CHECK(mem_of({measured(5, 1000, "FAILED"), measured(200, 1000)}) == mib(240));
    CHECK(mem_of({measured(300, 1000, "CANCELLED"), measured(200, 1000)}) == mib(1000));
    const std::string text =
        joined(series_lines(series_of({measured(5, 1000, "FAILED"), measured(200, 1000)})), "\n");
    CHECK(mentions(text, "1 run did not finish"));
    CHECK_FALSE(mentions(text, "every run"));
}

TEST_CASE("the report does not hide a larger figure that its first line leaves out") {
    const auto text_of = [](std::uint64_t failed_at) {
        return joined(
            series_lines(series_of({measured(failed_at, 1000, "FAILED"), measured(200, 1000)})),
            "\n");
    };
    CHECK(text_of(300).starts_with("1 of 2 runs needed 200M"));
    CHECK(mentions(text_of(300), "300M was reached by a run that was cut short"));
    CHECK_FALSE(mentions(text_of(100), "was reached"));
}

TEST_CASE("a later success replaces a kill only if it had more memory and got as far") {
    const SacctJob killed = measured(98, 100, "OUT_OF_MEMORY");
    const auto after = [&](const SacctJob& later) {
        return series_of({killed, later}).advice().value().advice;
    };
    CHECK(after(measured(120, 230)).mem == mib(150));
    CHECK_FALSE(after(measured(120, 230)).is_minimum);
    CHECK(after(measured(20, 230)).is_minimum);
    CHECK(after(measured(99, 100)).is_minimum);

    SacctJob other_task = measured(120, 230);
    other_task.facts.array_task = 3;
    CHECK(after(other_task).is_minimum);
}

TEST_CASE("a series names only the first of its killed runs") {
    const std::vector jobs(25, measured(4090, 4096, "OUT_OF_MEMORY"));
    const std::string text = joined(series_lines(series_of(jobs)), "\n");
    CHECK(mentions(text, "25 ran out of memory"));
    CHECK(mentions(text, "and 5 more"));
    CHECK(mentions(text, "at least --mem=9500M"));
    CHECK(mentions(text, "nothing: it adds"));
}

TEST_CASE("a stock plugin's runs keep their request, until one of their name has been measured") {
    CHECK(mem_of({stock(4, 1000), stock(4, 1000), stock(4, 1000)}) == mib(1000));
    CHECK(mentions(text_of({stock(45, 1000)}), "'highwater run'"));
    CHECK(mem_of({stock(703, 1000), measured(208, 1000)}) == mib(250));
    CHECK(series_of({stock(703, 1000), measured(208, 1000)}).needs().quantile(1) == mib(208));
    CHECK(mem_of({named("other", stock(45, 1000)), measured(208, 1000)}) == mib(1000));
}

TEST_CASE("a request that failed is never kept, or lowered to, where only a larger one passed") {
    CHECK(mem_of({measured(120, 1000), measured(60, 200, "FAILED")}) == mib(1000));
    CHECK(mem_of({measured(60, 200, "FAILED"), measured(120, 1000), measured(120, 600)}) ==
          mib(600));
    CHECK(mem_of({measured(120, 1000), measured(60, 200, "FAILED"), measured(120, 200)}) ==
          mib(150));
    CHECK(mem_of({measured(400, 1000), measured(60, 200, "FAILED")}) == mib(460));

    const std::vector run_again{measured(120, 200), measured(60, 200, "FAILED"),
                                measured(120, 1000)};
    CHECK(series_of(run_again, true).advice().value().advice.mem == mib(1000));
}

TEST_CASE("three runs that sat flat until their time limit show the need") {
    SacctJob notebook = measured(61, 1500, "TIMEOUT");
    notebook.steps[0].ending = Ending::cancelled;
    notebook.steps[0].figures.cells.trend = Trend::flat;
    CHECK(mem_of({notebook, notebook}) == mib(1500));
    CHECK(mem_of({notebook, notebook, notebook}) == mib(80));
    CHECK(mentions(text_of({notebook, notebook, notebook}), "3 runs sat flat"));

    SECTION("it was still growing") { notebook.steps[0].figures.cells.trend = Trend::changing; }
    SECTION("it was cancelled") { notebook.state = "CANCELLED"; }
    SECTION("its step was one of many") { notebook.steps[0].started = WallTime(50min); }
    CHECK(mem_of({notebook, notebook, notebook}) == mib(1500));
}

TEST_CASE("where few runs need much, a small request with --mem-retry is offered too") {
    std::vector jobs(7, measured(50, 1000));
    CHECK_FALSE(series_of(jobs).retry_offer());
    jobs.push_back(measured(251, 1000));
    CHECK(mentions(text_of(jobs), "--mem=290M covers every run"));
    CHECK(mentions(text_of(jobs), "--mem=70M --mem-retry, which runs 1 of them again"));

    // Eight hours at 290M, against seven at 70M and one at each of 70M, 140M, 280M and 560M.
    CHECK(series_of(jobs).retry_offer().value().freed_gib_hours ==
          (8 * 290 - 7 * 70 - 1050) / 1024.0);
    jobs.insert(jobs.end(), 3, measured(251, 1000));
    CHECK_FALSE(series_of(jobs).retry_offer());
}

ChosenRuns runs_named(const std::vector<std::string>& names) {
    ChosenRuns runs;
    runs.by_name = true;
    runs.belong_together = false;
    std::uint64_t need = 100;
    for (const std::string& name : names)
        runs.add(run_of(measured(std::exchange(need, 900), 4096)), name);
    return runs;
}

TEST_CASE("unrelated jobs get a figure each, and none for them all") {
    const ChosenRuns runs = runs_named({"small", "large\033"});
    const Lines lines = advice_lines(runs, Charset::ascii);
    REQUIRE(lines.size() == 3);
    CHECK((lines[1].starts_with("large\\x1b") && lines[1].ends_with("--mem=1100M")));
    CHECK((lines[2].starts_with("small") && lines[2].ends_with("--mem=130M")));
    CHECK(mentions(advice_json(runs), R"("oom_jobs":[],"suggested_option":null)"));
    CHECK(runs_named({"align_1", "align_22"}).have_one_figure());
}

TEST_CASE("a workflow's rules and processes are told from their jobs, and only as plain words") {
    using enum WorkflowManager;
    CHECK(workflow_step(snakemake, "smk-bwa_map", "") == "bwa_map");
    CHECK(workflow_step(snakemake, "snakejob.sort.12.sh", "") == "sort");
    CHECK(workflow_step(snakemake, "0f8fad5b-d9cb", "rule_align_wildcards_S1") == "align");
    CHECK(workflow_step(nextflow, "nf-RNASEQ_ALIGN_(liver)", "") == "RNASEQ_ALIGN");
    CHECK(workflow_step(nextflow, "nf-A' { evil }", "") == "A");
    CHECK(workflow_step(snakemake, "solver", "").empty());

    const ChosenRuns runs = runs_named({"a_b", "c"});
    CHECK(mentions(workflow_settings(snakemake, runs),
                   "set-resources:\n  - \"a_b:mem_mb=130\"  # 1 run"));
    CHECK(mentions(workflow_settings(nextflow, runs), "withName: 'a[_:]b' { memory = '130 MB' }"));
}

}  // namespace
}  // namespace highwater::cli::series_test
