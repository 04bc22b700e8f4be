// From sacct's rows to the advice for one job and for many.
#include <fmt/core.h>

#include "cli/advise/series.hpp"
#include "cli/show/accounted_report.hpp"
#include "common/slurm/job_id.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

std::vector<AccountedJob> parse(const std::vector<std::string>& lines) {
    std::vector<AccountedJob> jobs;
    SacctParser parser(";;", [&](AccountedJob&& job) { jobs.push_back(std::move(job)); });
    for (const std::string& line : lines) parser.add_line(line);
    parser.finish();
    return jobs;
}

Allocation allocation(std::chrono::seconds from, std::chrono::seconds to, std::uint32_t nodes) {
    return {"COMPLETED", WallTime(from), WallTime(to), nodes, std::nullopt};
}

struct Shape {
    std::uint32_t nodes = 1;
    std::uint32_t tasks = 1;
    std::chrono::seconds from = 0s;
    std::chrono::seconds to = 10s;
};

AccountedStep step(Bytes largest, Bytes all, Shape shape = {}) {
    AccountedStep made{allocation(shape.from, shape.to, shape.nodes), "0", shape.tasks, {}};
    made.figures.task = largest;
    made.figures.all_tasks = all;
    return made;
}

// An hour long, with 4G a node.
AccountedJob job_of(std::vector<AccountedStep> steps, std::uint32_t nodes = 1) {
    AccountedJob job{allocation(0s, 1h, nodes), {}, 1h, std::move(steps)};
    job.facts.id = 7;
    job.memory = gib(4) * nodes;
    return job;
}

std::string report_on(const AccountedJob& job, Assessor assess = {}) {
    std::string text;
    for (const auto& line : accounted_lines(job, nullptr, assess(job), Charset::ascii))
        text += line;
    return text;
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

TEST_CASE("a name with bars and a newline stays in its cell") {
    const auto jobs = parse({
        "12_3;;15;;CANCELLED by "
        "0;;100;;160;;60;;2;;;;cpu=2,mem=2000M,node=2;;2001;;n[1-2];;;;;;;;;;a|b",
        "99|99|COMPLETED",
        "12_3.0;;15.0;;COMPLETED;;100;;150;;50;;2;;3;;mem=2000M;;;;n[1-2];;"
        "fs/mem_node=4096,mem=2048,vmem=9;;fs/mem_node=n2,mem=n1;;mem=6144;;mem=8192;;burn",
        "12_[4-9];;12;;PENDING;;Unknown;;Unknown;;0;;1;;;;;;2001;;None assigned;;;;;;;;;;a|b",
    });
    REQUIRE(jobs.size() == 2);
    CHECK(jobs[0].facts.name == "a|b\n99|99|COMPLETED");
    CHECK(jobs[0].state == "CANCELLED");
    CHECK(JobId::of(jobs[0].facts).job_text() == "12_3");
    CHECK(jobs[0].memory_per_node() == mib(1000));
    const StepFigures& figures = jobs[0].steps.at(0).figures;
    CHECK(figures.task == kib(2));
    CHECK(figures.node == kib(4));
    CHECK(figures.all_tasks == kib(6));
    CHECK(figures.charged == kib(8));
    CHECK(figures.fullest_node == "n2");
    CHECK_FALSE(jobs[1].started);
}

TEST_CASE("a stock plugin's 0 is unknown, and gives no advice") {
    const auto jobs = parse({
        "5;;5;;COMPLETED;;1;;1;;0;;1;;;;mem=1G;;0;;n1;;;;;;;;;;x",
        "5.batch;;5.batch;;COMPLETED;;1;;1;;0;;1;;1;;mem=1G;;;;n1;;mem=0;;mem=n1;;mem=0;;;;batch",
    });
    CHECK_FALSE(Assessor{}(jobs.at(0)).need);
    CHECK_FALSE(Assessor{}(jobs.at(0)).mem);
}

TEST_CASE("fs/mem_node beats the sum of peaks that never coincided") {
    AccountedStep ranks = step(mib(200), mib(400), {.tasks = 2});
    ranks.figures.node = mib(204);
    const Assessment assessment = Assessor{}(job_of({ranks}));
    CHECK(assessment.need == mib(204));
    CHECK_FALSE(assessment.upper_bound);
    CHECK(assessment.mem == mib(240));  // (204 + 3.25 for slurmstepd) * 1.1 + 8, rounded up
}

TEST_CASE("without fs/mem_node, steps add up only while they overlap") {
    const AccountedStep first = step(mib(100), mib(100), {.from = 0s, .to = 10s});
    const AccountedJob in_turn =
        job_of({first, step(mib(300), mib(300), {.from = 10s, .to = 20s})});
    CHECK(Assessor{}(in_turn).need == mib(300));
    CHECK_FALSE(Assessor{}(in_turn).upper_bound);

    const AccountedJob together = job_of({first, step(mib(300), mib(300), {.from = 9s, .to = 9s})});
    CHECK(Assessor{}(together).need == mib(400));
    CHECK(mentions(report_on(together), "needed at most 400M"));
    CHECK(mentions(report_on(together), "from the upper bound"));
}

TEST_CASE("the bound on a node allows for tasks that are spread unevenly") {
    CHECK(node_bound(step(mib(100), mib(400), {.nodes = 2, .tasks = 4})) == mib(300));
    CHECK(node_bound(step(mib(100), mib(150), {.nodes = 2, .tasks = 4})) == mib(150));
    CHECK(node_bound(step(mib(100), mib(400), {.nodes = 4, .tasks = 4})) == mib(100));
}

TEST_CASE("a loose bound never raises a request that was enough") {
    const AccountedJob job = job_of({step(mib(100), mib(32'000), {.nodes = 10, .tasks = 320})}, 10);
    CHECK(Assessor{}(job).mem == gib(4));
    CHECK(mentions(report_on(job), "cannot show that less would do"));
}

TEST_CASE("a killed job is advised more than its limit, whatever the last poll saw") {
    AccountedJob job = job_of({step(mib(4), mib(4))});
    job.steps[0].state = "OUT_OF_MEMORY";
    CHECK(Assessor{}(job).mem > gib(4));
    CHECK(Assessor{}(job).mem_is_minimum);

    job.steps[0].memory = mib(100);  // the step's own limit
    CHECK(Assessor{}(job).mem == mib(120));
}

TEST_CASE("the report says which plugin gathered the figures, or that it cannot tell") {
    AccountedJob job = job_of({step(mib(100), mib(100))});
    CHECK(mentions(report_on(job, {10, false}), "from a stock Slurm plugin"));
    CHECK(mentions(report_on(job, {10, true}), "cannot be told apart"));
    job.steps[0].figures.pss = mib(100);
    CHECK(Assessor{}(job).gatherer == Gatherer::highwater_pss);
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
    Series series;
    const auto add = [&](const AccountedJob& job) { series.add(job, Assessor{}(job)); };
    add(job_of({step(mib(100), mib(100))}));
    add(job_of({step(mib(900), mib(1800), {.nodes = 2, .tasks = 2})}, 2));
    AccountedJob running = job_of({step(gib(3), gib(3))});
    running.ended.reset();
    add(running);

    CHECK(series.runs == 2);
    CHECK(series.unfinished == 1);
    CHECK(series.mem == mib(1100));
    CHECK(series.freed_gib_hours() == 3 * (4 - 1100.0 / 1024));
}

TEST_CASE("a series names only the first of its killed runs") {
    AccountedJob job = job_of({step(gib(4), gib(4))});
    job.state = "OUT_OF_MEMORY";
    Series series;
    for (int run = 0; run < 25; ++run) series.add(job, Assessor{}(job));
    std::string text;
    for (const auto& line : series_lines(series)) text += line;
    CHECK(mentions(text, "25 ran out of memory"));
    CHECK(mentions(text, "and 5 more"));
    CHECK(mentions(text, "at least --mem=4600M"));
    CHECK(mentions(text, "nothing: it adds"));
}
