// What is said of a run's GPUs, CPUs and time, from its records and from accounting.
#include <fmt/core.h>

#include "cli/metrics/job_metrics.hpp"
#include "cli/plot/chart.hpp"
#include "cli/show/report.hpp"
#include "cli/top/job_table.hpp"
#include "common/advice/sizing.hpp"
#include "common/slurm/gpu_types.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/rows.hpp"
#include "tests/unit/cli/stand_ins.hpp"
#include "tests/unit/records.hpp"

namespace highwater::gpus_test {
namespace {

Record job_with(std::vector<GpuUse> gpus) {
    Record record = step_record("batch", 100);
    record.steps[0].ending = Ending::completed;
    record.gpus = std::move(gpus);
    record.footprint = measure_footprint(record);
    return record;
}

std::string node_report(const Record& record, const StepRecord* step = nullptr) {
    return joined(report_lines(record, step, Charset::ascii), "\n") + "\n";
}

// The rows that this record's one step leaves in accounting.
SacctJob rows_from(const Record& record) {
    SacctJob job = rows::measured(100, 1000);
    SacctStep& step = job.steps[0];
    job.elapsed = step.elapsed = 2s;
    job.gpus = step.gpus = static_cast<std::uint32_t>(record.gpus.size());
    step.id = record.steps[0].id;
    step.figures.cells = read_cells(cells_for(record));
    return job;
}

std::string accounted_report(const SacctJob& job) {
    return joined(cli::job_lines({.run = run_of(job), .rows = job}, nullptr, Charset::ascii), "\n");
}

std::string fit_for(const Run& run, const std::vector<std::string>& names) {
    std::vector<GpuType> types;
    types.reserve(names.size());
    for (const std::string& name : names) types.push_back(gpu_type_named(name).value());
    if (!gpu_peak_is_telling(run, run.gpus)) return "";
    return smaller_gpu_for(run.gpus, types).value_or(GpuType{}).name;
}

TEST_CASE("a report gives each card's peak as held, and names the cards that were never used") {
    const Record record = job_with({gpu_use(0, 30), gpu_use(2, 0), gpu_use(3, 0)});
    CHECK(mentions(node_report(record),
                   "  gpu         card 0 (NVIDIA H100) held 30.0G, 38% of its 80.0G; busy 50% of "
                   "the time\n              cards 2, 3: given and never used\n"));
    const std::string accounted = accounted_report(rows_from(record));
    CHECK(mentions(accounted,
                   "the fullest of 3 cards held 30.0G, 38% of 80.0G; busy 17% of the time"));
    CHECK(mentions(accounted, "2 of 3 cards: given and never used"));
    CHECK_FALSE(mentions(node_report(job_with({})), "gpu"));
}

TEST_CASE("a card without figures is neither empty nor unused, in any source") {
    GpuUse gpu = gpu_use(0, 0);
    SECTION("it was never read") { gpu = {}; }
    SECTION("its driver hung before the job used it") { gpu.stale = true; }
    const Record record = job_with({gpu});
    CHECK(mentions(node_report(record), "card 0: given, but not measured"));
    CHECK(mentions(accounted_report(rows_from(record)), "1 card: given, but not measured"));
    for (const Run& run : {run_of(record), run_of(rows_from(record))}) {
        CHECK_FALSE(run.gpus.peak);
        CHECK_FALSE(run.gpus.unused);
        CHECK_FALSE(run.gpus.busy);
    }
}

TEST_CASE("a peak that may mislead is explained, and no smaller card is named for it") {
    GpuUse gpu = gpu_use(0, 10);
    REQUIRE(fit_for(run_of(job_with({gpu})), {"l40s"}) == "l40s");
    REQUIRE(fit_for(run_of(rows_from(job_with({gpu}))), {"l40s"}) == "l40s");

    std::string words;
    SECTION("a reservation") {
        gpu.looks_reserved = true;
        words = "looks like a framework's reservation";
    }
    SECTION("managed memory") {
        gpu.unlisted = gib(55);
        words = "more was in use unlisted";
    }
    SECTION("a driver that hung") {
        gpu.stale = true;
        words = "held at least 10.0G";
    }
    SECTION("the node's own memory") {
        gpu.is_host_memory = true;
        words = "so the need may read low";
    }
    const Record record = job_with({gpu});
    CHECK(mentions(node_report(record), words));
    CHECK(mentions(accounted_report(rows_from(record)), words));
    CHECK(fit_for(run_of(record), {"l40s"}).empty());
    CHECK(fit_for(run_of(rows_from(record)), {"l40s"}).empty());
}

TEST_CASE("a request is not lowered where the GPU takes the node's own memory") {
    Record record = job_with({gpu_use(0, 10)});
    REQUIRE(advise(run_of(record), {}).value().mem < mib(200));
    record.gpus[0].is_host_memory = true;

    // This cluster's accounting has no gres/gpumem or gres/gpuutil.
    OutTres tres = cells_for(record);
    tres.gpu_memory = tres.gpu_utilization = {};
    SacctJob job = rows_from(record);
    job.steps[0].figures.cells = read_cells(tres);
    for (const Run& run : {run_of(record), run_of(job)}) {
        CHECK(advise(run, {}).value().mem == mib(1000));
        CHECK(advise(run, {}).value().reason == Reason::gpu_takes_host_memory);
        CHECK(past_run(run, {}, {}).value().need == mib(1000));
    }
}

TEST_CASE("sruns in turn may each have used another card, so none is called unused") {
    Record record = job_with({gpu_use(0, 10), gpu_use(1, 0)});
    record.steps[0].id = "0";
    SacctJob job = rows_from(record);
    CHECK(run_of(job).gpus.unused == 1U);
    job.steps.push_back(job.steps[0]);
    CHECK(run_of(job).gpus.unused == 0U);
    job.steps[0].id = "batch";  // which watched from start to end
    CHECK(run_of(job).gpus.unused == 1U);
    job.steps[1].figures.cells.gpus = {};
    CHECK_FALSE(run_of(job).gpus.unused);
}

TEST_CASE("a running step's figure is called Slurm's own poll only under a stock plugin") {
    SacctJob job = rows::measured(100, 1000);
    job.gpus = 1;
    job.ended = job.steps[0].ended = std::nullopt;
    job.steps[0].figures.gpu_memory = gib(5);
    CHECK(mentions(accounted_report(job), "its card held at least 5.00G\n"));
    job.steps[0].figures.charged.reset();
    CHECK(mentions(accounted_report(job), "from Slurm's own poll"));
}

TEST_CASE("the cards of 500 nodes, with every caveat, fit a few lines") {
    std::vector<Record> nodes;
    for (unsigned node = 1; node <= 500; ++node) {
        Record& record =
            nodes.emplace_back(job_with({gpu_use(0, node % 70 + 1), gpu_use(1, 0), {}}));
        record.job.node = fmt::format("n{}", node);
        record.gpus[2].index = 2;
        GpuUse& first = record.gpus[0];
        first.stale = first.looks_reserved = first.is_host_memory = true;
        first.unlisted = gib(1);
    }
    Run run = run_of(nodes);
    set_given_gpus(run.gpus, 1503);
    const Lines lines = gpu_lines(run, run.gpus, nullptr, Charset::ascii);
    REQUIRE(lines.size() == most_gpu_lines);
    CHECK(lines[0].starts_with("card 0 on n69 (NVIDIA H100) held at least 70.0G"));
    CHECK(lines[3] == "497 more cards were used, and held from 1.00G to 70.0G");
    CHECK(lines[4].ends_with("1 on n4 and 496 more: given and never used"));
    CHECK(lines[6] == "no record covers 3 of its 1503 cards");
}

TEST_CASE("a type's size comes from its name, and a name that does not tell gives none") {
    const auto [name, size] = GENERATE(table<std::string, std::uint64_t>({
        {"a100_40gb", 40},
        {"nvidia_a100-sxm4-80gb", 80},
        {"V100-32G", 32},
        {"1g.10gb", 10},
        {"nvidia_a100_80gb_pcie_2g.20gb", 20},
        {"1g.10gb+me", 10},
        {"tesla_t4", 16},
        {"l40s", 48},
        {"h200_1g.18gb", 18},
        {"a100", 0},
        {"h100", 0},
        {"gh200", 0},
        {"a100_80gb_3g", 0},
        {"a30_mig", 0},
        {"big", 0},
        {"0gb", 0},
    }));
    CAPTURE(name);
    CHECK(gpu_type_named(name).value_or(GpuType{}).gigabytes == size);
}

TEST_CASE("the smallest card with room to spare is named, of the same maker") {
    const std::vector<std::string> types{"h100_80gb", "a100_40gb", "1g.10gb", "3g.20gb", "mi100"};
    const auto fit = [&](std::vector<GpuUse> gpus) {
        return fit_for(run_of(job_with(std::move(gpus))), types);
    };
    CHECK(fit({gpu_use(0, 7)}) == "1g.10gb");
    CHECK(fit({gpu_use(0, 9)}) == "3g.20gb");
    CHECK(fit({gpu_use(0, 20)}) == "a100_40gb");
    CHECK(fit({gpu_use(0, 39)}).empty());
    CHECK(fit({gpu_use(0, 7), gpu_use(1, 7)}) == "a100_40gb");  // slices cannot work together

    GpuUse gpu = gpu_use(0, 7);
    gpu.peak_high = gib(30);
    CHECK(fit({gpu}) == "a100_40gb");
    gpu = gpu_use(0, 7);
    gpu.name = "AMD Instinct MI250X";
    CHECK(fit({gpu}) == "mi100");

    Record failed = job_with({gpu_use(0, 7)});
    CHECK(fit_for(run_of(rows_from(failed)), types).empty());  // accounting does not name the maker
    failed.steps[0].ending = Ending::failed;
    CHECK(fit_for(run_of(failed), types).empty());
}

TEST_CASE("the cluster's types are read from sinfo, and none if it fails") {
    const StandIns programs;
    programs.add("sinfo", "echo '(null)'; echo 'gpu:l4:4(S:0,1),gpu:2,shard:t4:8,gpu:a100:1'");
    const auto types = read_gpu_types();
    REQUIRE(types.size() == 1);
    CHECK(types[0].name == "l4");
    programs.add("sinfo", "echo gpu:l4:4; exit 1");
    CHECK(read_gpu_types().empty());
}

TEST_CASE("a card's name stays text in a terminal, a picture and metrics") {
    Record record = job_with({gpu_use(0, 30)});
    GpuUse& gpu = record.gpus[0];
    gpu.name = gpu.uuid = "<b>\"\033\n";
    gpu.timeline = {{record.steps[0].started, gib(1)}, {record.steps[0].updated, gib(30)}};
    CHECK(mentions(node_report(record), R"(card 0 (<b>"\x1b\x0a) held)"));

    const std::string svg =
        cli::draw_chart(cli::job_from_records({record}, cli::Origin::file, "", {}), nullptr)
            .value();
    CHECK(mentions(svg, R"(card 0 (&#60;b&#62;"\x1b\x0a) held 30.0G of 80.0G)"));
    CHECK(mentions(svg, "<polyline"));

    cli::RunningJob job;
    job.gpus = record.gpus;
    CHECK(mentions(cli::running_metrics({job}, 1),
                   R"(gpu="0",uuid="<b>\"\\x1b\\x0a",model="<b>\"\\x1b\\x0a"} 32212254720)"));
}

TEST_CASE("top has columns for GPUs only while a job has one") {
    cli::RunningJob job;
    cli::JobTable table;
    table.update({job});
    CHECK_FALSE(mentions(table.lines({}).at(0), "GPU"));

    job.gpus = {gpu_use(0, 30), gpu_use(1, 2)};
    job.gpus[0].latest = gib(1);
    table.update({job});
    CHECK(table.lines({}).at(0).ends_with("GPU  GPU-PEAK  NAME"));
    CHECK(table.lines({}).at(1).ends_with("2.00G     30.0G  -"));
}

TEST_CASE("a node sets CPU time against the job's CPUs, and time against its limit") {
    Record record = job_with({});  // two seconds long
    record.usage.cpu = record.steps[0].usage.cpu = CpuTime{1500ms, 500ms};
    CHECK(mentions(node_report(record),
                   "  cpu         1.00 CPUs busy on average (2s of CPU time)\n"
                   "  time        2s\n  next time"));
    record.job.cpus = 4;
    record.job.time_limit = 1min;
    CHECK(mentions(node_report(record),
                   "  cpu         25% of 4 CPUs (2s of CPU time)\n"
                   "  time        2s, 3.3% of the 1m00s limit\n"));

    // An srun may have had only some of the job's CPUs, unless it made the allocation.
    StepRecord& step = record.steps[0];
    step.id = "0";
    CHECK(mentions(node_report(record, &step), "1.00 CPUs busy on average"));
    CHECK_FALSE(mentions(node_report(record, &step), "limit"));
    step.request.whole_job = true;
    CHECK(mentions(node_report(record, &step), "25% of 4 CPUs"));

    record.job.node_count = 3;
    CHECK(mentions(node_report(record), "25% of 4 CPUs on 1 of 3 nodes"));
}

TEST_CASE("accounting's CPU time outranks a record's, and is unknown while the job runs") {
    std::vector nodes{job_with({})};
    nodes[0].usage.cpu = CpuTime{1s, 0s};
    SacctJob job = rows::measured(100, 1000);
    job.cpus = 2;
    job.cpu_time = 30min;
    CHECK(run_of(nodes, job).cpu.value().efficiency() == 0.25);
    job.ended.reset();
    CHECK_FALSE(run_of(job).cpu);
}

}  // namespace
}  // namespace highwater::gpus_test
