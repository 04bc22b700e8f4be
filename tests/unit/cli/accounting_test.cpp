// From sacct's rows to the advice for one job and for many.
#include <fmt/core.h>

#include "cli/advise/report.hpp"
#include "cli/show/accounted_report.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/job_names.hpp"
#include "common/slurm/ranges.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

using Fields = std::map<std::string_view, std::string>;

// Prints the rows as sacct would, and parses them.
std::vector<SacctJob> parse(const std::vector<Fields>& rows) {
    std::vector<SacctJob> jobs;
    SacctParser parser(";;", [&](SacctJob&& job) { jobs.push_back(std::move(job)); });
    for (Fields row : rows) {
        std::vector<std::string> cells;
        for (const auto field : split(SacctParser::fields, ',')) cells.push_back(row[field]);
        const std::string text = joined(cells, ";;");
        for (std::string_view rest = text; !rest.empty();) parser.add_line(take_until(rest, '\n'));
    }
    parser.finish();
    return jobs;
}

struct Shape {
    std::uint32_t nodes = 1;
    std::uint32_t tasks = 1;
    std::chrono::seconds from = 0s;
    std::chrono::seconds to = 10s;
};

void allocate(SacctRow& row, const Shape& shape) {
    row.state = "COMPLETED";
    row.started = WallTime(shape.from);
    row.ended = WallTime(shape.to);
    row.node_list = fmt::format("n[1-{}]", shape.nodes);
    row.nodes = shape.nodes;
    row.cpus = shape.tasks;
    row.memory = gib(4) * shape.nodes;
}

SacctStep step(Bytes largest, Bytes all, Shape shape = {}) {
    SacctStep made;
    allocate(made, shape);
    made.id = "0";
    made.tasks = shape.tasks;
    made.ending = Ending::completed;
    made.figures.task = largest;
    made.figures.all_tasks = all;
    return made;
}

// An hour long, with 4G a node.
SacctJob job_of(std::vector<SacctStep> steps, std::uint32_t nodes = 1) {
    SacctJob job;
    allocate(job, {nodes, nodes, 0s, 1h});
    job.facts.id = 7;
    job.elapsed = 1h;
    job.steps = std::move(steps);
    return job;
}

// As Highwater gathers it.
SacctJob run_of(std::uint64_t need_mib, std::uint64_t request_mib,
                const char* state = "COMPLETED") {
    SacctJob job = job_of({step(mib(need_mib), mib(need_mib))});
    SacctStep& only = job.steps[0];
    only.figures.node = only.figures.charged = mib(need_mib);
    job.memory = only.memory = mib(request_mib);
    job.state = only.state = state;
    return job;
}

const SiteHabits stock_site{.gathers_with_highwater = false};

Advice advice_on(const SacctJob& job, const SiteHabits& site = {}) {
    return advise(record_of(job, site)).value();
}

std::string report_on(const SacctJob& rows, const SiteHabits& site = {}) {
    const JobRecord job = record_of(rows, site);
    return joined(accounted_lines(job, nullptr, advise(job), Charset::ascii), "\n");
}

Series series_of(const std::vector<SacctJob>& jobs) {
    Series series;
    for (const SacctJob& rows : jobs) {
        const JobRecord job = record_of(rows, {});
        series.add("7", job, advise(job));
    }
    return series;
}

}  // namespace

TEST_CASE("job ids are taken as sacct prints them, and in no other form") {
    CHECK(JobId::parse("123_4.batch").value().job_text() == "123_4");
    CHECK(JobId::parse("123+1.0").value().het_offset == 1U);
    CHECK(JobId::parse("123.0+1").value().step == "0+1");
    for (const char* bad : {"", "0", "-1", " 1", "1.", "1_", "1_[2-3]", "1_2+3", "1.json", "1,2",
                            "4294967296", "../1"}) {
        CAPTURE(bad);
        CHECK_FALSE(JobId::parse(bad));
    }
}

TEST_CASE("ranges of tasks and nodes are spelled out, up to a limit") {
    using Names = std::vector<std::string>;
    CHECK(expand_ranges("8_[1-2,5-9:4%2],9", 9) == Names{"8_1", "8_2", "8_5", "8_9", "9"});
    CHECK(expand_ranges("r[1-2]n[09-10]", 9) == Names{"r1n09", "r1n10", "r2n09", "r2n10"});
    for (const char* bad :
         {"8_[2-1]", "8_[1-2", "8_[]", "8_[a]", "8_[1-]", "8_[1-3:0]", "8_[0-4294967295]"}) {
        CAPTURE(bad);
        CHECK_FALSE(expand_ranges(bad, 9));
    }
    CHECK(is_sluid("sEKNKTV3WPV500"));
    CHECK_FALSE(is_sluid("sEKNKTV3WPV50"));
}

TEST_CASE("names are matched whole, by pattern or from a list") {
    CHECK(matches_any({"align_*,sort"}, "ALIGN_(s1)"));
    CHECK(matches_any({"x", "a,b"}, "a,b"));
    CHECK(matches_any({"a[1]"}, "a[1]"));
    CHECK_FALSE(matches_any({"align"}, "align2"));
}

TEST_CASE("names, comments and command lines with bars and newlines stay in their cells") {
    const auto jobs = parse({
        {{"JobID", "12_3"},
         {"State", "CANCELLED by 0"},
         {"NNodes", "2"},
         {"AllocTRES", "cpu=2,mem=2000M,node=2"},
         {"JobName", "a|b\n99|99|COMPLETED"},
         {"Comment", "\n\nx"},
         {"SubmitLine", "sbatch --mem-per-cpu 1000 --wrap a\nsrun --mem=5"}},
        {{"JobID", "12_3.0"},
         {"TRESUsageInMax", "fs/mem_node=4096,vmem=9,mem=2048"},
         {"TRESUsageInMaxNode", "fs/mem_node=n2,mem=n1"},
         {"TRESUsageInTot", "mem=6144"},
         {"TRESUsageOutMax", "mem=8192"}},
        {{"JobID", "12_[4-9]"}, {"State", "PENDING"}, {"Start", "Unknown"}},
    });
    REQUIRE(jobs.size() == 2);
    CHECK(jobs[0].facts.name == "a|b\n99|99|COMPLETED");
    CHECK(jobs[0].comment == "\n\nx");
    CHECK(jobs[0].state == "CANCELLED");
    CHECK(jobs[0].option == MemoryOption{Per::cpu, mib(1000)});
    CHECK(JobId::of(jobs[0].facts).job_text() == "12_3");
    const StepFigures& figures = jobs[0].steps.at(0).figures;
    CHECK(figures.task == kib(2));
    CHECK(figures.node == kib(4));
    CHECK(figures.all_tasks == kib(6));
    CHECK(figures.charged == kib(8));
    CHECK(figures.largest_node == "n2");
    CHECK_FALSE(jobs[1].started);
}

TEST_CASE("the parts of a resized job are one run, though other jobs come between") {
    const auto jobs = parse({
        {{"JobID", "5"}, {"JobIDRaw", "5"}, {"State", "RESIZING"}, {"ElapsedRaw", "7"}},
        {{"JobID", "5.0"}},
        {{"JobID", "6"}, {"JobIDRaw", "6"}},
        {{"JobID", "5"}, {"JobIDRaw", "5"}, {"State", "COMPLETED"}, {"ElapsedRaw", "3"}},
        {{"JobID", "5.1"}},
    });
    REQUIRE(jobs.size() == 2);
    CHECK(jobs[1].state == "COMPLETED");
    CHECK(jobs[1].elapsed == 10s);
    CHECK(jobs[1].steps.size() == 2);
}

TEST_CASE("a stock plugin's 0 is unknown, and gives no advice") {
    const auto jobs = parse({
        {{"JobID", "5"}, {"State", "COMPLETED"}, {"AllocTRES", "mem=1G"}},
        {{"JobID", "5.batch"}, {"TRESUsageInMax", "mem=0"}, {"TRESUsageInTot", "mem=0"}},
    });
    const JobRecord job = record_of(jobs.at(0), {});
    CHECK_FALSE(job.largest().usage.need);
    CHECK_FALSE(advise(job));
}

TEST_CASE("fs/mem_node beats the sum of peaks that never coincided") {
    SacctStep ranks = step(mib(200), mib(400), {.tasks = 2});
    ranks.figures.node = mib(204);
    const JobRecord job = record_of(job_of({ranks}), {});
    CHECK(estimate_of(job.largest().usage) == mib(204));
    CHECK_FALSE(job.account->need_is_upper_bound);
    CHECK(advise(job).value().mem ==
          mib(240));  // (204 + 3.25 for slurmstepd) * 1.1 + 8, rounded up
}

TEST_CASE("without fs/mem_node, steps add up only while they overlap") {
    const SacctStep first = step(mib(100), mib(100), {.from = 0s, .to = 10s});
    const SacctJob in_turn = job_of({first, step(mib(300), mib(300), {.from = 10s, .to = 20s})});
    CHECK(mentions(report_on(in_turn), "needed 300M"));

    const SacctJob together = job_of({first, step(mib(300), mib(300), {.from = 9s, .to = 9s})});
    CHECK(mentions(report_on(together), "needed at most 400M"));
    CHECK(mentions(report_on(together), "from the upper bound"));
}

TEST_CASE("the bound on a node allows for tasks that are spread unevenly") {
    CHECK(node_bound(step(mib(100), mib(400), {.nodes = 2, .tasks = 4})) == mib(300));
    CHECK(node_bound(step(mib(100), mib(150), {.nodes = 2, .tasks = 4})) == mib(150));
    CHECK(node_bound(step(mib(100), mib(400), {.nodes = 4, .tasks = 4})) == mib(100));
}

TEST_CASE("neither a loose bound nor a stock figure raises a request that was enough") {
    const SacctJob loose = job_of({step(mib(100), mib(32'000), {.nodes = 10, .tasks = 320})}, 10);
    CHECK(advice_on(loose).mem == gib(4));
    CHECK(mentions(report_on(loose), "cannot show that less would do"));

    const SacctJob full_of_cache = job_of({step(gib(4), gib(4))});
    CHECK(advice_on(full_of_cache, stock_site).mem == gib(4));
    CHECK(mentions(report_on(full_of_cache, stock_site), "may be page cache"));
    CHECK(advice_on(job_of({step(gib(9), gib(9))}), stock_site).mem == gib(4));
}

TEST_CASE("the request stays if most nodes, or all but the first moment, went unmeasured") {
    const SacctJob under_mpirun = job_of({step(mib(100), mib(100))}, 20);
    CHECK(advice_on(under_mpirun, stock_site).mem == gib(4));
    CHECK(mentions(report_on(under_mpirun, stock_site), "only 1 of 20 nodes was measured"));

    SacctJob on_each = job_of({step(mib(100), mib(100)), step(mib(100), mib(100))}, 2);
    on_each.steps[1].node_list = "n2";
    CHECK(advice_on(on_each, stock_site).mem < gib(1));
    on_each.elapsed = 20s;
    CHECK(advice_on(on_each, stock_site).basis == Basis::between_polls);
}

TEST_CASE("a step's share shows that a stock job asked by CPU") {
    SacctJob job = job_of({step(mib(200), mib(200))});
    job.cpus = 4;
    job.steps[0].memory = gib(1);
    CHECK(option_text(advice_on(job, stock_site).option) == "--mem-per-cpu=230M");
}

TEST_CASE("a killed job is advised more than its limit, whatever the last poll saw") {
    SacctJob job = job_of({step(mib(4), mib(4))});
    job.steps[0].state = "OUT_OF_MEMORY";
    CHECK(advice_on(job).mem >= gib(8));
    CHECK(advice_on(job).is_minimum());

    job.steps[0].memory = mib(100);  // the step's own limit
    CHECK(advice_on(job).mem == gib(4));
    CHECK(advice_on(job).step.value().option.size == mib(230));

    job.steps.clear();
    job.state = "OUT_OF_MEMORY";
    CHECK(advice_on(job).mem >= gib(8));
}

TEST_CASE("accounting keeps the request of a job that died far below it") {
    SacctJob job = run_of(700, 8000, "OUT_OF_MEMORY");
    CHECK(advice_on(job).mem == mib(8000));

    job.steps[0].figures.low = mib(700);  // and no high bound: its last reading is missing
    CHECK(advice_on(job).mem > mib(16'000));
}

TEST_CASE("the request stays if a step ended without its last reading") {
    SacctJob job = run_of(10, 1000);
    job.steps.push_back(job.steps[0]);
    job.steps[0].figures.forwarded.least_request = {mib(20), std::nullopt};
    CHECK(mentions(report_on(job), "keep --mem=1000M because a step's last figures are missing"));
    job.steps[1].figures.forwarded = job.steps[0].figures.forwarded;
    CHECK(advice_on(job).mem == mib(20));
}

TEST_CASE("what a step hands to accounting gives the node's own advice") {
    Record node = step_record("0", 172);
    node.job.requested = node.usage.limit = node.steps[0].request.share = mib(200);
    node.job.requested_per_cpu = mib(200);
    node.usage.mapped_files = mib(9);

    // The other node has seven CPUs, and needs more than this one in all, but less of its share.
    SacctJob job = job_of({step(mib(172), mib(500), {.nodes = 2, .tasks = 8})}, 2);
    job.cpus = 8;
    job.memory = job.steps[0].memory = mib(1600);
    StepFigures& figures = job.steps[0].figures;
    figures.forwarded = forwarded_in(tres_to_forward(node));
    figures.charged = figures.node = mib(300);
    figures.largest_node = "n1";
    figures.fullest_node = "n2";

    CHECK(advice_on(job).option == advise(node).value().option);
    CHECK(mentions(report_on(job), "needed 172M on n2, 86% of the 200M requested there"));
    CHECK(mentions(report_on(job), "300M on n1"));
}

TEST_CASE("the report says which plugin gathered the figures, or that it cannot tell") {
    SacctJob job = job_of({step(mib(100), mib(100))});
    CHECK(mentions(report_on(job, stock_site), "from a stock Slurm plugin"));
    CHECK(mentions(report_on(job), "cannot be told apart"));
    job.steps[0].figures.pss = mib(100);
    CHECK(record_of(job, {}).account->gatherer == Gatherer::highwater_pss);
    job.steps[0].figures.charged = mib(150);
    CHECK_FALSE(mentions(report_on(job), "note"));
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
    const auto mem_of = [](const std::vector<SacctJob>& jobs) {
        return series_of(jobs).advice().value().advice.mem;
    };
    CHECK(mem_of({run_of(5, 1000, "FAILED")}) == mib(1000));
    CHECK(mem_of({run_of(5, 1000, "FAILED"), run_of(200, 1000)}) == mib(240));
    CHECK(mem_of({run_of(300, 1000, "CANCELLED"), run_of(200, 1000)}) == mib(1000));
    const std::string text =
        joined(series_lines(series_of({run_of(5, 1000, "FAILED"), run_of(200, 1000)})), "\n");
    CHECK(mentions(text, "1 run did not finish"));
    CHECK_FALSE(mentions(text, "every run"));
}

TEST_CASE("a later success replaces a kill only if it had more memory and got as far") {
    const SacctJob killed = run_of(98, 100, "OUT_OF_MEMORY");
    const auto after = [&](const SacctJob& later) {
        return series_of({killed, later}).advice().value().advice;
    };
    CHECK(after(run_of(120, 230)).mem == mib(150));
    CHECK_FALSE(after(run_of(120, 230)).is_minimum());
    CHECK(after(run_of(20, 230)).is_minimum());
    CHECK(after(run_of(99, 100)).is_minimum());

    SacctJob other_task = run_of(120, 230);
    other_task.facts.array_task = 3;
    CHECK(after(other_task).is_minimum());
}

TEST_CASE("a series names only the first of its killed runs") {
    const std::vector jobs(25, run_of(4090, 4096, "OUT_OF_MEMORY"));
    const std::string text = joined(series_lines(series_of(jobs)), "\n");
    CHECK(mentions(text, "25 ran out of memory"));
    CHECK(mentions(text, "and 5 more"));
    CHECK(mentions(text, "at least --mem=9500M"));
    CHECK(mentions(text, "nothing: it adds"));
}

TEST_CASE("unrelated jobs get a figure each, and none for them all") {
    ChosenRuns runs;
    runs.pooled = false;
    runs.by_name = true;
    for (const auto& [name, need] : {std::pair("small", 100U), {"large\033", 900U}}) {
        SacctJob job = run_of(need, 4096);
        job.facts.name = name;
        runs.add(record_of(job, {}));
    }
    const Lines lines = advice_lines(runs, Charset::ascii);
    REQUIRE(lines.size() == 3);
    CHECK((lines[1].starts_with("large\\x1b") && lines[1].ends_with("--mem=1100M")));
    CHECK((lines[2].starts_with("small") && lines[2].ends_with("--mem=130M")));
    CHECK(mentions(advice_json(runs), R"("oom_jobs":[],"suggested_option":null)"));
}
