// From sacct's rows to the advice for one job.
#include <fmt/core.h>

#include "cli/show/report.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/job_names.hpp"
#include "common/slurm/ranges.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/rows.hpp"
#include "tests/unit/records.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

using Fields = std::map<std::string_view, std::string>;

// Prints the rows as sacct would, and parses them.
std::vector<SacctJob> parse(const std::vector<Fields>& table) {
    std::vector<SacctJob> jobs;
    SacctParser parser(";;", [&](SacctJob&& job) { jobs.push_back(std::move(job)); });
    for (Fields row : table) {
        std::vector<std::string> cells;
        for (const auto field : split(SacctParser::fields, ',')) cells.push_back(row[field]);
        const std::string text = joined(cells, ";;");
        for (std::string_view rest = text; !rest.empty();) parser.add_line(take_until(rest, '\n'));
    }
    parser.finish();
    return jobs;
}

using rows::job_of, rows::measured, rows::step, rows::stock, rows::stock_step;

Advice advice_on(const SacctJob& job) { return advise(run_of(job), {}).value(); }

std::string report_on(const SacctJob& job) {
    return joined(job_lines({.run = run_of(job), .rows = job, .advice = advice_on(job)}, nullptr,
                            Charset::ascii),
                  "\n");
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
    CHECK_FALSE(run_of(jobs.at(0)).need);
    CHECK_FALSE(advise(run_of(jobs.at(0)), {}));
}

TEST_CASE("fs/mem_node beats the sum of peaks that never coincided") {
    SacctStep ranks = step(mib(200), mib(400), {.tasks = 2});
    ranks.figures.node = mib(204);
    const Run run = run_of(job_of({ranks}));
    CHECK(run.need.value().estimate == mib(204));
    CHECK_FALSE(run.need_is_upper_bound);
    CHECK(advise(run, {}).value().mem ==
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

    const SacctJob full_of_cache = job_of({stock_step(gib(4), gib(4))});
    CHECK(advice_on(full_of_cache).mem == gib(4));
    CHECK(mentions(report_on(full_of_cache), "may be page cache"));
    CHECK(advice_on(job_of({stock_step(gib(9), gib(9))})).mem == gib(4));
}

TEST_CASE("the request stays if some nodes went unmeasured") {
    const SacctJob under_mpirun = job_of({step(mib(100), mib(100))}, 20);
    CHECK(advice_on(under_mpirun).mem == gib(4));
    CHECK(mentions(report_on(under_mpirun), "only 1 of 20 nodes was measured"));

    SacctJob on_each = job_of({step(mib(100), mib(100)), step(mib(100), mib(100))}, 2);
    on_each.steps[1].node_list = "n2";
    CHECK(advice_on(on_each).mem < gib(1));
}

TEST_CASE("a step's share shows that a job asked by CPU") {
    SacctJob job = job_of({step(mib(200), mib(200))});
    job.cpus = 4;
    job.steps[0].memory = gib(1);
    CHECK(option_text(advice_on(job).option) == "--mem-per-cpu=230M");
}

TEST_CASE("a killed job is advised more than its limit, whatever the last poll saw") {
    SacctJob job = job_of({step(mib(4), mib(4))});
    job.steps[0].state = "OUT_OF_MEMORY";
    CHECK(advice_on(job).mem >= gib(8));
    CHECK(advice_on(job).is_minimum);

    job.steps[0].memory = mib(100);  // the step's own limit
    CHECK(advice_on(job).mem == gib(4));
    CHECK(advice_on(job).step.value().option.size == mib(230));

    job.steps.clear();
    job.state = "OUT_OF_MEMORY";
    CHECK(advice_on(job).mem >= gib(8));
}

TEST_CASE("accounting keeps the request of a job that died far below it") {
    SacctJob job = measured(700, 8000, "OUT_OF_MEMORY");
    CHECK(advice_on(job).mem == mib(8000));

    job.steps[0].figures.low = mib(700);  // and no high bound: its last reading is missing
    CHECK(advice_on(job).mem > mib(16'000));
}

TEST_CASE("the request stays if a step ended without its last reading") {
    SacctJob job = measured(10, 1000);
    job.steps.push_back(job.steps[0]);
    job.steps[0].figures.cells.reporting_nodes = 1;
    CHECK(mentions(report_on(job), "keep --mem=1000M because a step's last figures are missing"));
    job.steps[1].figures.cells.reporting_nodes = 1;
    CHECK(advice_on(job).mem == mib(30));

    job.nodes = job.steps[0].nodes = 2;  // and only one of them reported
    CHECK(advice_on(job).reason == Reason::partial);
}

TEST_CASE("what a step hands to accounting gives the node's own advice") {
    Record node = step_record("0", 172);
    node.job.requested = node.usage.limit = node.steps[0].request.share = mib(200);
    node.job.requested_per_cpu = mib(200);
    node.usage.mapped_files = mib(9);
    node.footprint = measure_footprint(node);

    // The other node has seven CPUs, and needs more than this one in all, but less of its share.
    SacctJob job = job_of({step(mib(172), mib(500), {.nodes = 2, .tasks = 8})}, 2);
    job.cpus = 8;
    job.memory = job.steps[0].memory = mib(1600);
    StepFigures& figures = job.steps[0].figures;
    figures.cells = read_cells(cells_for(node));
    figures.cells.reporting_nodes = 2;
    figures.charged = figures.node = mib(300);
    figures.largest_node = "n1";
    figures.fullest_node = "n2";

    CHECK(advice_on(job).option == advise(run_of(node), {}).value().option);
    CHECK(mentions(report_on(job), "needed 172M on n2, 86% of the 200M requested there"));
    CHECK(mentions(report_on(job), "300M on n1"));
}

TEST_CASE("a row says who measured it, and a stock figure never lowers a request") {
    SacctJob job = stock(45, 1000);
    CHECK(mentions(report_on(job), "was seen with 45M"));
    CHECK(mentions(report_on(job), "from a stock Slurm plugin"));
    CHECK(
        mentions(report_on(job), "keep --mem=1000M because Slurm's own figure can miss the peak"));
    job.steps[0].figures.pss = mib(45);
    CHECK(run_of(job).measurer == Measurer::pss);
    job.steps[0].figures.charged = mib(150);
    CHECK_FALSE(mentions(report_on(job), "note"));
}

TEST_CASE("a run that stock figures show stopped above its request is advised double") {
    const char* state = GENERATE("CANCELLED", "FAILED");
    SacctJob in_script = stock(132, 100);
    in_script.steps.push_back(stock_step(mib(4), mib(4)));
    in_script.steps[1].id = "batch";  // which went on and completed
    in_script.steps[0].ending = Ending::cancelled;
    CHECK(advice_on(in_script).mem >= mib(200));
    in_script.memory = gib(1);  // so the limit was the srun's own
    CHECK(advice_on(in_script).mem == gib(1));
    CHECK(advice_on(in_script).step.value().option.size >= mib(200));

    CHECK(advice_on(stock(132, 100, state)).mem >= mib(200));
    CHECK(advice_on(stock(100, 100, state)).mem == mib(100));  // which can be cache

    SacctJob side_by_side = stock(55, 100, state);
    side_by_side.steps.push_back(side_by_side.steps[0]);
    CHECK(advice_on(side_by_side).mem >= mib(200));
}

TEST_CASE(
    "the cells of release 1.1 give the form of the request, and room for what it allowed for") {
    const auto jobs = parse({
        {{"JobID", "5"}, {"State", "COMPLETED"}, {"End", "9"}, {"AllocTRES", "cpu=2,mem=800M"}},
        {{"JobID", "5.batch"},
         {"State", "COMPLETED"},
         {"End", "9"},
         {"AllocTRES", "cpu=2,mem=800M"},
         {"TRESUsageInMax", "fs/mem_node=2097152,mem=2097152"},
         {"TRESUsageOutMax", "fs/mem_high=115343360,fs/mem_node=230686720,mem=4194304"},
         {"TRESUsageOutMin", "fs/mem_node=419430401"}},
    });
    CHECK(run_of(jobs.at(0)).job.option() == MemoryOption{Per::cpu, mib(400)});
    CHECK(advice_on(jobs.at(0)).mem == mib(220));
    CHECK(distance(advice_on(jobs.at(0)).least.per_unit.value(), mib(110)) < mib(1));
}
