// One job from the records of all its nodes: finding them, the report, and the picture.
#include "cli/jobs/whole_job.hpp"

#include <fmt/core.h>

#include "cli/jobs/records.hpp"
#include "cli/plot/chart.hpp"
#include "cli/show/nodes_report.hpp"
#include "common/slurm/ranges.hpp"
#include "common/store/layout.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

constexpr WallTime run_start(1000h);

Record on_node(const std::string& node, std::uint64_t need_mib, std::uint32_t node_count = 2,
               WallTime start = run_start) {
    Record record = step_record("0", need_mib, start);
    record.job.node = node;
    record.job.node_count = node_count;
    record.steps[0].name = "solver";
    record.steps[0].ending = Ending::completed;
    return record;
}

void add_kill(Record& record, const std::string& name, WallTime time) {
    for (Usage* usage : {&record.usage, &record.steps[0].usage}) {
        usage->oom_kills = usage->oom_kills.value_or(0) + 1;
        usage->oom_victims.push_back({321, name, time, OomScope::job});
    }
}

std::string as_lines(const std::vector<Record>& records) {
    std::string text;
    for (const Record& record : records) text += to_json(record) + "\n";
    return text;
}

Result<WholeJob> from_archive(const std::vector<Record>& records, const JobId& id = {7}) {
    const TempTree tree({{"all.jsonl", as_lines(records)}});
    return find_in_archive(tree / "all.jsonl", id);
}

Lines lines_on(const WholeJob& whole) {
    return nodes_lines(whole, NodeSpread::of(whole.job, "").value(), Charset::ascii);
}

JobRecord accounted_run(WallTime start, const std::string& state) {
    JobRecord run = JobRecord::of(on_node("n1", 10, 2, start));
    run.account.emplace();
    run.account->state = state;
    run.account->node_list = "n[1-2]";
    run.account->nodes = run.account->measured_nodes = 2;
    run.account->started = start;
    run.account->ended = start + 3s;
    return run;
}

Result<WholeJob> from_history(const std::vector<Record>& records, std::vector<JobRecord> runs) {
    const std::string day = fmt::format("{}/{}.jsonl", getuid(), layout::day_folder(run_start));
    const TempTree tree;
    tree.write(day, as_lines(records));
    for (const std::string& path : {tree / day, tree / std::to_string(getuid())}) {
        std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    }
    return find_in_history(tree.root(), {7}, Accounted{std::move(runs), {7}});
}

// The value of an attribute of the first element that has `mark`.
double attribute(const std::string& svg, std::string_view mark, const std::string& name) {
    const auto element = svg.rfind('<', svg.find(mark));
    return std::stod(svg.substr(svg.find(" " + name + "=\"", element) + name.size() + 3));
}

}  // namespace

TEST_CASE("each node is set against its own share, and the advice covers the fullest") {
    std::vector nodes{on_node("n1", 600), on_node("n2", 200)};
    nodes[0].job.requested = mib(2000);
    nodes[1].job.requested = mib(250);
    for (Record& node : nodes) node.job.requested_per_cpu = mib(250);
    const WholeJob whole = from_archive(nodes).value();
    const std::string text = joined(lines_on(whole), "\n");
    CHECK(text.starts_with("job 7 on n[1-2] needed 200M on n2, 80% of the 250M requested there"));
    CHECK(mentions(text, "n1    600M  2000M   30%"));
    CHECK(mentions(text, "n1 needed 1.50 times the mean, and n2 the least: 200M"));
    CHECK(whole.advice.value().option.per == Per::cpu);
    CHECK(whole.advice.value().option.size >= mib(220));
}

TEST_CASE("500 nodes and all their kills fit a screen, and each node is in the picture") {
    std::vector<Record> nodes;
    for (unsigned node = 1; node <= 500; ++node) {
        nodes.push_back(on_node(fmt::format("n{:03}", node), 100 + node, 500));
        if (node > 200) add_kill(nodes.back(), "solver", run_start + 1s);
        if (node % 50 == 0) add_kill(nodes.back(), fmt::format("tool{}", node), run_start + 2s);
    }
    const WholeJob whole = from_archive(nodes).value();
    const Lines lines = lines_on(whole);
    CHECK(lines.size() <= 22);
    const std::string text = joined(lines, "\n");
    CHECK(text.starts_with("job 7 on n[001-500] needed at least 600M on n500"));
    CHECK(mentions(text, "'solver' 300 times on n[201-500] at the job's limit, first after 1s"));
    CHECK(mentions(text, "and 8 more"));
    CHECK(mentions(to_json(JobExport{whole.job, nullptr, "file", {}}), R"("oom_kills":310,)"));

    const std::string svg = draw_chart(NodeSpread::of(whole.job, "").value(), whole.advice).value();
    const auto killed_bars = std::ranges::count_if(split(svg, '\n'), [](std::string_view line) {
        return line.starts_with("<rect") && mentions(line, R"(fill="#d55e00")");
    });
    CHECK(killed_bars == 304 + 1);  // and one in the legend
}

TEST_CASE("a node that has no record, or ran no step, never lets the advice shrink the request") {
    std::vector nodes{on_node("n1", 100)};
    const bool recorded = GENERATE(false, true);
    if (recorded) {
        nodes.push_back(on_node("n2", 1));
        nodes[1].steps[0].id = "extern";
    }
    const WholeJob whole = from_archive(nodes).value();
    CHECK_FALSE(whole.advice);
    CHECK(mentions(lines_on(whole).front(), "(1 of 2 nodes)"));
    CHECK(
        mentions(lines_on(whole).back(), recorded ? "1 node ran no step" : "no record of 1 node"));
    const auto advice = from_history(nodes, {accounted_run(run_start, "COMPLETED")}).value().advice;
    CHECK(advice.value().is_request);
}

TEST_CASE("only accounting knows that a job ran out of time, and the advice heeds it") {
    const std::vector nodes{on_node("n1", 100), on_node("n2", 200)};
    const auto advice_after = [&](const std::string& state) {
        return from_history(nodes, {accounted_run(run_start, state)}).value().advice.value();
    };
    CHECK(advice_after("COMPLETED").mem < mib(300));
    CHECK(advice_after("TIMEOUT").mem == mib(1000));
}

TEST_CASE("an earlier run's record does not stand in for one that has yet to arrive") {
    std::vector nodes{on_node("n1", 900), on_node("n2", 900),
                      on_node("n1", 50, 2, run_start + 20s)};
    for (Record& node : nodes) node.job.restart_count = &node == &nodes.back() ? 1 : 0;
    const std::vector runs{accounted_run(run_start, "REQUEUED"),
                           accounted_run(run_start + 20s, "COMPLETED")};
    for (const WholeJob& whole : {from_history(nodes, runs).value(), from_archive(nodes).value()}) {
        CHECK(whole.unrecorded == 1);
        CHECK(whole.job.largest().usage.need.value().estimate == mib(50));
    }
}

TEST_CASE("the history tells of earlier runs, and of a node that began late") {
    const WallTime again = run_start + 20s;
    const std::vector nodes{on_node("n1", 50, 2, again), on_node("n2", 90, 2, again + 6s)};
    const std::vector runs{accounted_run(run_start, "REQUEUED"), accounted_run(again, "COMPLETED")};
    const WholeJob whole = from_history(nodes, runs).value();
    CHECK(mentions(whole.earlier_runs, "1 earlier run"));
    CHECK(mentions(joined(lines_on(whole), "\n"), " 6s to "));

    const std::string svg = draw_chart(NodeSpread::of(whole.job, "").value(), {}).value();
    CHECK(mentions(svg, "goes above this scale to 1000M"));
}

TEST_CASE("a record in the history that names another owner is not used") {
    Record forged = on_node("n1", 100, 1);
    ++forged.job.uid;
    CHECK(from_history({forged}, {accounted_run(run_start, "COMPLETED")}).error().code == ESRCH);
}

TEST_CASE("an archive gives an array task by its name, whatever other jobs claim") {
    std::vector records{on_node("n1", 100, 1), on_node("n1", 900, 1, run_start + 1h)};
    records[0].steps[0].id = "batch";
    records[1].job.id = 99;
    for (Record& record : records) {
        record.job.array_id = 5;
        record.job.array_task = 3;
    }
    CHECK(lines_on(from_archive(records, {5, 3}).value()).front() ==
          "job 5_3 on n1 needed 100M, 10% of the 1000M requested");
    CHECK(mentions(from_archive(records, {5, 4}).error().message, "no step of job 5_4"));
}

TEST_CASE("an archive is read as an editor saves it, and as a folder") {
    const TempTree tree(
        {{"n1.jsonl", "\xef\xbb\xbf" + to_json(on_node("n1", 100)) + "\r\n\r\n"},
         {"n2.jsonl.1", as_lines({on_node("n2", 200)}) + to_json(on_node("n2", 200))}});
    CHECK(find_in_archive(tree.root(), {7}).value().job.nodes.size() == 2);
    CHECK(mentions(read_record_file(tree / "n2.jsonl.1").error().message, "--from="));
}

TEST_CASE("names fold into ranges that expand to the same names") {
    const std::vector<std::string> names{"gpu", "n8", "n9", "n10", "n12", "r1n01", "r1n02", "x7"};
    CHECK(fold_ranges(names) == "gpu,n[8-10,12],r1n[01-02],x7");
    CHECK(expand_ranges(fold_ranges(names), 100).value() == names);
}

TEST_CASE("a kill is drawn at the top of the fall, and a narrow step has its label") {
    Record record = on_node("n1", 990, 1);
    Moment after{run_start + 1500ms, {}};
    record.usage.timeline.push_back(after);
    after.time += 100ms;
    record.usage.timeline.push_back(after);
    add_kill(record, "solver", after.time);
    record.steps.push_back(record.steps[0]);
    record.steps[1].id = "1";
    record.steps[1].name = "brief";
    record.steps[1].started = record.steps[1].updated;

    const std::string svg = draw_chart(record, nullptr).value();
    CHECK(attribute(svg, R"(stroke-width="2")", "x1") == attribute(svg, "<circle", "cx"));
    CHECK(attribute(svg, ">1 OOM kill", "y") - attribute(svg, ">anonymous<", "y") >= 20);
    CHECK(attribute(svg, ">limit 1000M", "y") - attribute(svg, ">1 OOM kill", "y") >= 20);
    CHECK(attribute(svg, ">brief<", "x") < 850);
}
