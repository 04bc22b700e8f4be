// The same run leads to the same advice from every source, and no setting alters its facts.
#include <nlohmann/json.hpp>

#include "cli/advise/runs.hpp"
#include "cli/jobs/found_job.hpp"
#include "cli/waste/tally.hpp"
#include "common/advice/sizing.hpp"
#include "common/record/json.hpp"
#include "common/store/layout.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/rows.hpp"
#include "tests/unit/records.hpp"
#include "tests/unit/seeded.hpp"
#include "tests/unit/temp_tree.hpp"

namespace highwater::sources_test {
namespace {

constexpr std::chrono::seconds began = 1000h;

// What each step saw on each node, as its slurmstepd records it: steps[step][node].
struct SeededJob {
    std::vector<std::vector<Record>> steps;
    std::uint32_t nodes = 1;
    std::uint32_t cpus = 1;  // on each
};

void add_uses(Seeded& random, Usage& usage) {
    const auto sometimes = [&](std::optional<Bytes>& size, std::uint64_t most_mib) {
        if (random.up_to(3) == 0) size = mib(1 + random.up_to(most_mib));
    };
    sometimes(usage.mapped_files, 200);
    sometimes(usage.reread_files, 200);
    sometimes(usage.uncharged_shared, 1500);
    usage.address_space = usage.need->estimate + mib(random.up_to(900));
    usage.need->high = usage.need->estimate + mib(random.up_to(1) * random.up_to(100));
    usage.heap_follows_limit = random.up_to(30) == 0;
    usage.measured_by = MeasuredBy::probe;
}

void kill_at_limit(Usage& usage, Bytes request) {
    usage.oom_kills = 1;
    usage.oom_victims = {{9, "a", {}, usage.limit < request ? OomScope::step : OomScope::job}};
}

SeededJob seeded_job(unsigned seed, const Policy& policy) {
    Seeded random(seed);
    SeededJob job{{}, 1 + static_cast<std::uint32_t>(random.up_to(2)), 1U << random.up_to(2)};
    const bool by_cpu = random.up_to(1) == 0;
    const Bytes request = mib(400) * job.cpus;
    const auto per_cpu = by_cpu ? std::optional(mib(400)) : std::nullopt;
    const std::uint64_t count = 1 + random.up_to(2);
    for (std::uint64_t id = 0; id < count; ++id) {
        const bool has_own_option = !by_cpu && random.up_to(3) == 0;
        const Bytes following = by_cpu && random.up_to(1) == 0 ? mib(400) : request;
        const Bytes share = has_own_option ? mib(300) : following;
        const std::uint64_t fate = id + 1 == count ? random.up_to(7) : 7;
        auto& on_nodes = job.steps.emplace_back();
        for (std::uint32_t node = 1; node <= job.nodes; ++node) {
            const bool killed = fate == 0 && node == job.nodes;
            const std::uint64_t need =
                killed ? share.count / mib(1).count - 3 : 1 + random.up_to(280);
            Record record = step_record(std::to_string(id), need, WallTime(began + 10s * id));
            StepRecord& step = record.steps[0];
            record.policy = policy;
            record.job.name = "solver";
            record.job.node = fmt::format("n{}", node);
            record.job.node_count = job.nodes;
            record.job.requested = request;
            record.job.requested_per_cpu = per_cpu;
            record.stepd = kib(1024 + random.up_to(4000));
            step.request.share = step.usage.limit = share;
            if (has_own_option) step.request.own_option = MemoryOption{Per::node, share};
            step.ending = fate <= 1 ? Ending::failed : Ending::completed;
            step.tasks = {{0, step.usage.need, {}, {}, {}}};
            add_uses(random, step.usage);
            if (killed) kill_at_limit(step.usage, request);
            record.usage = step.usage;
            record.usage.limit = request;
            record.footprint = measure_footprint(record);
            on_nodes.push_back(std::move(record));
        }
    }
    return job;
}

// As the state folder does it: each step's record is saved, and then they are merged.
std::vector<Record> node_records(const SeededJob& job) {
    std::vector<Record> nodes;
    for (std::uint32_t node = 0; node < job.nodes; ++node) {
        nodes.push_back(parse_record(to_json(job.steps[0][node])).value());
        for (std::size_t step = 1; step < job.steps.size(); ++step) {
            merge_into(nodes.back(), parse_record(to_json(job.steps[step][node])).value());
        }
    }
    return nodes;
}

constexpr std::array all_tres{&OutTres::pages,    &OutTres::node,     &OutTres::vmem,
                              &OutTres::mem_node, &OutTres::mem_high, &OutTres::mem_low,
                              &OutTres::mem_pss};

// As Slurm does it: the maximum, the minimum and the total of each cell over the step's nodes.
OutTres aggregated(const std::vector<Record>& on_nodes) {
    OutTres all;
    for (const Record& record : on_nodes) {
        const OutTres its = cells_for(record);
        for (const auto tres : all_tres) {
            keep_larger((all.*tres).max, (its.*tres).max);
            if (const auto least = (its.*tres).min)
                (all.*tres).min = std::min(*least, (all.*tres).min.value_or(*least));
            (all.*tres).total = sum_of_known((all.*tres).total, (its.*tres).total);
        }
    }
    return all;
}

SacctJob accounted(const SeededJob& job) {
    SacctJob rows = rows::job_of({}, job.nodes);
    rows.facts.uid = getuid();
    rows.cpus = job.cpus * job.nodes;
    rows.memory = *job.steps[0][0].job.requested * job.nodes;
    rows.started = WallTime(began);
    rows.ended = WallTime(began + 1h);
    for (const auto& on_nodes : job.steps) {
        const StepRecord& first = on_nodes[0].steps[0];
        const auto from = first.started.time_since_epoch() / 1s * 1s;
        SacctStep& step =
            rows.steps.emplace_back(rows::step({}, {}, {job.nodes, job.nodes, from, from + 2s}));
        step.id = first.id;
        step.ending = first.ending;
        step.memory = *first.request.share * job.nodes;
        for (const Record& record : on_nodes) {
            keep_larger(step.figures.task, estimate_of(record.usage));
            *step.figures.all_tasks += record.usage.need->estimate;
        }
        step.figures.node = step.figures.task;
        step.figures.cells = read_cells(aggregated(on_nodes));
        if (first.ending != Ending::completed) rows.state = "FAILED";
    }
    return rows;
}

Policy seeded_policy(unsigned seed) {
    Seeded random(seed);
    return {static_cast<unsigned>(random.up_to(50)), {}, random.up_to(3) == 0 ? 110U : 0U};
}

std::string summary_of(const Advice& advice) {
    return fmt::format("{} {} {} {}", option_text(advice.option), mem_option_text(advice.mem),
                       advice.is_minimum,
                       advice.step && advice.step->killed ? option_text(advice.step->option) : "");
}

Site site_with_history(const TempTree& tree, const std::vector<Record>& nodes) {
    std::string lines;
    for (const Record& node : nodes) lines += to_json(node) + "\n";
    const std::string day =
        fmt::format("{}/{}.jsonl", getuid(), layout::day_folder(WallTime(began)));
    tree.write(day, lines);
    for (const std::string& path : {tree / day, tree / std::to_string(getuid())}) {
        std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    }
    Site site;
    site.settings.history = tree.root();
    return site;
}

// The rows that a stock plugin would have left, had it seen a tenth.
SacctJob under_stock_plugin(SacctJob rows) {
    for (SacctStep& step : rows.steps) {
        const Bytes seen = *step.figures.task / 10;
        step.figures = {};
        step.figures.task = step.figures.all_tasks = seen;
    }
    return rows;
}

TEST_CASE(
    "a run gets the same advice from its records, accounting and the history, in each command") {
    const unsigned seed = GENERATE(range(0U, 400U));
    CAPTURE(seed);
    const SeededJob job = seeded_job(seed, {});
    const std::vector<Record> nodes = node_records(job);
    const SacctJob rows = accounted(job);
    const TempTree tree;
    const Run from_history =
        RunSources(site_with_history(tree, nodes)).best(under_stock_plugin(rows));
    REQUIRE(from_history.from_history);

    const Policy policy = seeded_policy(seed);
    const std::string expected = summary_of(advise(run_of(nodes), policy).value());
    for (const Run& run : {run_of(rows), from_history}) {
        CHECK(summary_of(advise(run, policy).value()) == expected);

        cli::ChosenRuns chosen;
        chosen.policy = policy;
        chosen.add(run, "solver");
        CHECK(summary_of(chosen.all.advice().value().advice) == expected);

        waste::Tally tally("user", {WallTime(began), WallTime(began + 2h)}, policy);
        tally.add(run, "user1", false);
        CHECK(summary_of(tally.summary().groups.at(0).next_time.value().advice) == expected);

        const JobShape shape{job.nodes, job.cpus * job.nodes};
        CHECK(distance(past_run(run, shape, policy).value().need,
                       past_run(run_of(nodes), shape, policy).value().need) < kib(1));
    }
}

TEST_CASE("no setting alters what a run leaves in accounting, or what it would have fitted in") {
    const unsigned seed = GENERATE(range(0U, 100U));
    CAPTURE(seed);
    const SeededJob usual = seeded_job(seed, {});
    const SeededJob other = seeded_job(seed, seeded_policy(seed));
    for (std::size_t step = 0; step < usual.steps.size(); ++step) {
        const OutTres one = aggregated(usual.steps[step]);
        const OutTres two = aggregated(other.steps[step]);
        for (const auto tres : all_tres) {
            CHECK(std::tie((one.*tres).max, (one.*tres).min, (one.*tres).total) ==
                  std::tie((two.*tres).max, (two.*tres).min, (two.*tres).total));
        }
    }
    const Run run = run_of(accounted(usual));
    CHECK(past_run(run, {}, {50}).value().need == past_run(run, {}, {0}).value().need);
}

TEST_CASE("accounting outranks a history that its owner has edited") {
    const SeededJob job = seeded_job(1, {});
    std::vector<Record> nodes = node_records(job);
    for (Record& node : nodes) node.usage.need = Need{mib(1), mib(1), mib(1)};
    const TempTree tree;
    const Run run = RunSources(site_with_history(tree, nodes)).best(accounted(job));
    CHECK_FALSE(run.from_history);
    CHECK(run.need == run_of(accounted(job)).need);
}

TEST_CASE("the history's record of another run, or of another owner, does not stand in") {
    const SeededJob job = seeded_job(1, {});
    std::vector<Record> nodes = node_records(job);
    SacctJob rows = under_stock_plugin(accounted(job));
    SECTION("an earlier run") { *rows.started += 1min; }
    SECTION("a later run") { rows.started = rows.ended = *rows.started - 1min; }
    SECTION("another owner") {
        for (Record& node : nodes) ++node.job.uid;
    }
    const TempTree tree;
    const RunSources sources(site_with_history(tree, nodes));
    CHECK(sources.in_history(rows).error().code == ESRCH);
    CHECK(sources.best(rows).measurer == Measurer::stock_plugin);
}

TEST_CASE("a job whose start has yet to reach accounting is not called another user's") {
    SacctJob rows = accounted(seeded_job(1, {}));
    rows.facts.uid = 0;
    rows.facts.name = "allocation";
    const TempTree tree;
    const RunSources sources(site_with_history(tree, {}));
    CHECK(mentions(sources.in_history(rows).error().message, "ask again"));
}

TEST_CASE("the history is searched only for a run that it has a day for") {
    const TempTree tree;
    const Site site = site_with_history(tree, {});
    const WallTime day = std::chrono::floor<std::chrono::days>(WallTime(began));
    const HistoryDays days(site.settings.history, getuid());
    CHECK(days.may_have(day + 23h, day + 48h));
    CHECK_FALSE(days.may_have(day + 24h, day + 48h));
    CHECK(days.may_have({}, day - 7 * 24h));  // a record can arrive a week late
    CHECK_FALSE(days.may_have({}, day - 7 * 24h - 1s));
    CHECK_FALSE(HistoryDays(tree / "missing", getuid()).may_have({}, day));
}

TEST_CASE("only accounting knows that a job ran out of time, or had a node without a record") {
    std::vector nodes{step_record("0", 100, WallTime(began))};
    SacctJob rows = rows::job_of({});
    CHECK(advise(run_of(nodes, rows), {}).value().mem == mib(120));
    SECTION("out of time") { rows.state = "TIMEOUT"; }
    SECTION("another node") { rows.nodes = 2; }
    CHECK(advise(run_of(nodes, rows), {}).value().mem == mib(1000));
}

}  // namespace
}  // namespace highwater::sources_test
