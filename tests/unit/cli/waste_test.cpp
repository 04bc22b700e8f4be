// From jobs in accounting to sums of waste, and to each form of the report.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/shell/calendar.hpp"
#include "cli/waste/export.hpp"
#include "cli/waste/page.hpp"
#include "cli/waste/report.hpp"
#include "cli/waste/table.hpp"
#include "common/advice/wasteful.hpp"
#include "common/slurm/sacct_run.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"

namespace highwater::waste {
namespace {

using cli::parse_when, cli::time_text;

WallTime at(const char* date) { return parse_when(date, {}).value(); }

// Two hours long, as Highwater gathers it. Sizes are GiB a node.
struct KnownJob {
    std::string user = "user1";
    std::string name = "solver";
    std::uint64_t request = 8;
    std::uint64_t need = 2;
    std::uint32_t nodes = 1;
    const char* state = "COMPLETED";
    const char* ended = "2025-01-15";

    [[nodiscard]] SacctJob rows() const {
        SacctRow row;
        row.state = state;
        row.ended = at(ended);
        row.started = *row.ended - 2h;
        row.node_list = fmt::format("n[1-{}]", nodes);
        row.nodes = row.cpus = nodes;
        row.memory = gib(request) * nodes;

        SacctStep step;
        static_cast<SacctRow&>(step) = row;
        step.id = "0";
        step.tasks = nodes;
        step.ending = Ending::completed;
        step.figures.task = step.figures.node = step.figures.charged = gib(need);

        SacctJob job;
        static_cast<SacctRow&>(job) = row;
        job.user = user;
        job.account = "physics";
        job.facts.name = name;
        job.elapsed = 2h;
        job.steps = {step};
        return job;
    }
};

Tally january(const char* by = "user") { return {by, {at("2025-01-01"), at("2025-02-01")}, {}}; }

void count(Tally& tally, const SacctJob& job, bool whole_nodes) {
    tally.add(run_of(job), job.user, whole_nodes);
}

Summary summary_of(const std::vector<KnownJob>& jobs, const char* by = "user") {
    Tally tally = january(by);
    for (const KnownJob& job : jobs) count(tally, job.rows(), false);
    return tally.summary();
}

Waste total_of(const SacctJob& job) {
    Tally tally = january();
    count(tally, job, false);
    return tally.summary().total;
}

std::string text_of(const Summary& summary, std::size_t most = 20) {
    return joined(summary_lines(summary, most, Charset::ascii), "\n");
}

TEST_CASE("waste is the request less the need, for every node and every hour") {
    const Summary summary =
        summary_of({{}, {.request = 4, .need = 3}, {.user = "user2", .request = 16, .nodes = 2}});
    REQUIRE(summary.groups.size() == 2);
    CHECK(summary.groups[0].name == "user2");
    CHECK(summary.groups[0].waste.requested == 64);
    CHECK(summary.groups[0].waste.needed == 8);
    CHECK(summary.groups[1].waste.jobs == 2);
    CHECK(summary.groups[1].waste.wasted() == 14);
    CHECK(headline(summary) == "3 jobs wasted 70.0 of the 88.0 GiB-hours requested (80%)");
    CHECK(mentions(text_of(summary, 1), "2 jobs in smaller groups wasted 14.0 GiB-hours"));
}

TEST_CASE("a job that was killed, or that went past its request, wasted nothing") {
    SacctJob job = KnownJob{.state = "OUT_OF_MEMORY"}.rows();
    job.steps[0].figures.node = job.steps[0].figures.charged = std::nullopt;  // a stock plugin's
    const Waste killed = total_of(job);
    CHECK(killed.oom_jobs == 1);
    CHECK(killed.needed == 16);
    CHECK(total_of(KnownJob{.need = 20}.rows()).wasted() == 0);
}

TEST_CASE("a job without a usable figure passes neither for waste nor for need") {
    SacctJob job = KnownJob{.nodes = 2}.rows();
    SECTION("nothing was gathered") { job.steps[0].figures = {}; }
    SECTION("one of its nodes ran no step") {
        job.steps[0].nodes = 1;
        job.steps[0].node_list = "n1";
    }
    SECTION("a stock plugin never polled") {
        job.steps[0].figures = {};
        job.steps[0].figures.task = mib(4);
    }
    Tally tally = january();
    count(tally, job, false);
    const auto group = nlohmann::json::parse(summary_json(tally.summary(), 1))["groups"][0];
    CHECK(group["jobs"] == 1);
    CHECK(group["needed_gib_hours"].is_null());
    CHECK(group["unmeasured_gib_hours"] == 32);
}

TEST_CASE("a stock plugin's figures and whole nodes are told apart") {
    SacctJob stock = KnownJob{.request = 24}.rows();
    stock.steps[0].figures.charged = stock.steps[0].figures.node = std::nullopt;
    Tally tally = january();
    count(tally, stock, false);
    count(tally, KnownJob{}.rows(), true);
    const Summary summary = tally.summary();
    CHECK(summary.total.whole_node_wasted == 12);
    CHECK(mentions(text_of(summary), "stock       1 job, with 75% of what was requested"));
    CHECK(mentions(text_of(summary), "whole node  1 job, with 21% of the waste"));
}

TEST_CASE("a group's advice is for its most wasteful name, and covers every run of that") {
    const std::vector<KnownJob> jobs{{.name = "assemble", .request = 100, .need = 90},
                                     {.name = "align", .request = 32, .need = 4},
                                     {.name = "align", .request = 32, .need = 1},
                                     {.user = "user2", .name = "align", .request = 9, .need = 8}};
    const auto advised = [](const KnownJob& job) {
        return option_text(advise(run_of(job.rows()), {}).value().option);
    };
    CHECK(text_of(summary_of(jobs, "account")).ends_with(advised(jobs[1]) + " for align (user1)"));
    CHECK(text_of(summary_of(jobs, "name"), 1).find(advised(jobs[3]) + "\n") != std::string::npos);
}

TEST_CASE("a name with a real saving leads, and the CSV says when a request stays") {
    const KnownJob notebook{.name = "notebook", .request = 100, .state = "CANCELLED"};
    CHECK(text_of(summary_of({notebook, {}})).ends_with("--mem=2300M for solver"));
    CHECK(mentions(summary_csv(summary_of({notebook}), 1), ",suggestion_is_request,"));
    CHECK(mentions(summary_csv(summary_of({notebook}), 1), R"("notebook","user1",true,0,)"));
}

TEST_CASE("the report says which rows came from the history") {
    Run run = run_of(KnownJob{}.rows());
    run.from_history = true;
    Tally tally = january();
    tally.add(run, "user1", false);
    CHECK(mentions(text_of(tally.summary()), "history     1 job with figures from the history"));
    CHECK(nlohmann::json::parse(summary_json(tally.summary(), 1))["groups"][0]["history_jobs"] ==
          1);
}

TEST_CASE("a job counts in the week in which it ended, and a quiet week is kept") {
    const Summary summary = summary_of({{.ended = "2025-01-12T23:59:59"}, {.ended = "2025-01-20"}});
    std::vector<std::string> weeks;
    for (const auto& [monday, week] : summary.weeks) {
        weeks.push_back(fmt::format("{}: {}", time_text(monday, "%F %T"), week.jobs));
    }
    CHECK(weeks == std::vector<std::string>{"2025-01-06 00:00:00: 1", "2025-01-13 00:00:00: 0",
                                            "2025-01-20 00:00:00: 1", "2025-01-27 00:00:00: 0"});
}

TEST_CASE("a full table drops the small, keeps the sum, and never takes a key back in part") {
    MostWasteful<Group> table(4);
    for (int size = 1; size <= 100; ++size) {
        table.add(std::to_string(size), {.jobs = 1, .requested = 1.0 * size});
        CHECK(table.entries().size() <= 4);
    }
    CHECK(table.entries().contains("100"));
    CHECK(table.add("1", {.jobs = 1, .requested = 950}) == nullptr);
    Waste all = table.rest();
    for (const auto& [key, entry] : table.entries()) all += entry.waste;
    CHECK(all.jobs == 101);
    CHECK(all.requested == 6000);
}

TEST_CASE("a full table that is ranked by GPUs keeps a key that wastes little memory") {
    MostWasteful<Group> table(4, Resource::gpu);
    table.add("idle", {.jobs = 1, .gpus = {.measured = 1}});
    for (int size = 1; size <= 100; ++size) {
        table.add(std::to_string(size), {.jobs = 1, .requested = 1.0 * size});
    }
    CHECK(table.entries().contains("idle"));
    CHECK(table.entries().contains("99"));
}

TEST_CASE("a table with every column and a long name keeps to 100 columns, and keeps its advice") {
    const Resource sort = GENERATE(Resource::memory, Resource::cpu, Resource::gpu);
    Tally tally("user", {at("2025-01-01"), at("2025-02-01")}, {}, sort);
    SacctJob job = KnownJob{.name = std::string(40, 'n'), .request = 999, .nodes = 900}.rows();
    job.gpus = 3600;
    job.cpu_time = 1h;
    Run run = run_of(job);
    run.from_history = true;
    tally.add(run, std::string(40, 'u'), true);

    const Lines table = group_table(tally.summary(), 20, Charset::ascii);
    for (const std::string& line : table) CHECK(line.size() <= 100);
    CHECK(mentions(table.front(), "IDLE CPU-H"));
    CHECK(table.front().ends_with("IDLE GPU-H"));
    CHECK(mentions(table.back(), "--mem=2300M for nnn"));
}

TEST_CASE("a name stays text in a terminal, in JSON, in a page and in a spreadsheet") {
    const std::string name = "=1+1,\"<b>\033\n\xff";
    const Summary summary = summary_of({{.name = name}}, "name");
    CHECK(mentions(text_of(summary), R"(=1+1,"<b>\x1b\x0a\xff)"));
    CHECK(nlohmann::json::parse(summary_json(summary, 1))["groups"][0]["name"] ==
          "=1+1,\"<b>\033\n\uFFFD");
    const std::string page = summary_page(summary, 1, "named <script>");
    CHECK(mentions(page, R"(<td>=1+1,"&#60;b&#62;)"));
    CHECK_FALSE(mentions(page, "<script"));

    const auto row_for = [](const std::string& job_name) {
        const std::string csv = summary_csv(summary_of({{.name = job_name}}, "name"), 1);
        CHECK(csv.starts_with("name,jobs,requested_gib_hours,needed_gib_hours,"));
        return csv.substr(csv.find('\n') + 1);
    };
    CHECK(row_for(name).starts_with(R"("'=1+1,""<b>\x1b\x0a\xff",1,16.0,4.0,12.0,)"));
    for (const char* risky : {"@x", " +x", "-x", "007", "1-2", "1e5"}) {
        CHECK(row_for(risky).starts_with(fmt::format("\"'{}\",", risky)));
    }
    CHECK(row_for("3d-run").starts_with("\"3d-run\","));
}

TEST_CASE("a report on no job is whole in every form") {
    const Summary nothing = summary_of({});
    CHECK(text_of(nothing).starts_with("no job"));
    CHECK(nlohmann::json::parse(summary_json(nothing, 20))["groups"].empty());
    CHECK(split(summary_csv(nothing, 20), '\n').size() == 1);
    CHECK_FALSE(mentions(summary_page(nothing, 20, ""), "<svg"));
}

TEST_CASE("a time is a date or an age, and nothing ambiguous") {
    const WallTime now = at("2025-01-31T14:30:05");
    CHECK(parse_when("2025-01-31 14:30", now) == now - 5s);
    CHECK(parse_when("today", now) == at("2025-01-31"));
    CHECK(parse_when("1min", now) == now - 1min);
    CHECK(parse_when("1.5h", now) == now - 90min);
    CHECK(parse_when(GENERATE("2w", "14d", "now-14days"), now) == now - 14 * 24h);
    CHECK(parse_when("1900-01-01", now) == WallTime(1s));
    for (const char* bad :
         {"", "7", "2025", "01/02/2025", "25-01-31", "2025-02-30", "-7d", "3mo", "1m"}) {
        CAPTURE(bad);
        CHECK_FALSE(parse_when(bad, now));
    }
}

TEST_CASE("a run is wasteful past both of the site's thresholds, unless its request must stay") {
    Record run = step_record("batch", 400);  // of 1000M
    CHECK(is_wasteful(run, {60, mib(600)}));
    CHECK_FALSE(is_wasteful(run, {61, mib(600)}));
    CHECK_FALSE(is_wasteful(run, {60, mib(601)}));
    SECTION("it failed") { run.steps[0].ending = Ending::failed; }
    SECTION("its request is unknown") { run.job.requested.reset(); }
    SECTION("its need is unknown") { run.usage.need.reset(); }
    CHECK_FALSE(is_wasteful(run, {}));
}

TEST_CASE("a site chooses which jobs get a report") {
    Settings settings;
    CHECK(apply_gather_params(settings, "report=Wasteful,wasteful_percent=75%,wasteful_size=4G")
              .empty());
    CHECK(apply_gather_params(settings, "report=some,wasteful_percent=101").size() == 2);
    CHECK(settings.report == Reporting::wasteful);
    CHECK(settings.wasteful.percent == 75);
    CHECK(settings.wasteful.size == gib(4));
}

}  // namespace
}  // namespace highwater::waste
