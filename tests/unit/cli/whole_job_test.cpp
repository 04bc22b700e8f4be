// One job from the records of all its nodes: finding them, the report, and the picture.
#include <fmt/core.h>

#include "cli/jobs/archived.hpp"
#include "cli/plot/chart.hpp"
#include "cli/show/export.hpp"
#include "cli/show/report.hpp"
#include "common/record/json.hpp"
#include "common/slurm/ranges.hpp"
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

FoundJob job_in(std::vector<Record> records) {
    return job_from_records(std::move(records), Origin::file, "", {});
}

Result<FoundJob> from_archive(const std::vector<Record>& records, const JobId& id = {7}) {
    const TempTree tree({{"all.jsonl", as_lines(records)}});
    return find_in_archive(tree / "all.jsonl", id).map(job_in);
}

Lines lines_on(const FoundJob& whole) { return job_lines(whole, nullptr, Charset::ascii); }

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
    const FoundJob whole = from_archive(nodes).value();
    const std::string text = joined(lines_on(whole), "\n");
    CHECK(text.starts_with("job 7 on n[1-2] needed 200M on n2, 80% of the 250M requested there"));
    CHECK(mentions(text, "n1    600M  2000M   30%"));
    CHECK(mentions(text, "n1 needed 1.50 times the mean, and n2 the least: 200M"));
    CHECK(whole.advice.value().option.per == Per::cpu);
    CHECK(whole.advice.value().option.size >= mib(220));
}

TEST_CASE("kills that were noticed together are shown in the order of the kernel's log") {
    Record record = on_node("n1", 100, 1);
    add_kill(record, "solver", run_start + 1s);
    add_kill(record, "bash", run_start + 1s);
    record.usage.oom_victims[0].log_sequence = 801;
    record.usage.oom_victims[1].log_sequence = 802;
    const std::string text = joined(lines_on(from_archive({record}).value()), "\n");
    REQUIRE(mentions(text, "'bash'"));
    CHECK(text.find("'solver' (pid") < text.find("'bash'"));
}

TEST_CASE("500 nodes and all their kills fit a screen, and each node is in the picture") {
    std::vector<Record> nodes;
    for (unsigned node = 1; node <= 500; ++node) {
        nodes.push_back(on_node(fmt::format("n{:03}", node), 100 + node, 500));
        if (node > 200) add_kill(nodes.back(), "solver", run_start + 1s);
        if (node % 50 == 0) add_kill(nodes.back(), fmt::format("tool{}", node), run_start + 2s);
    }
    const FoundJob whole = from_archive(nodes).value();
    const Lines lines = lines_on(whole);
    CHECK(lines.size() <= 24);
    const std::string text = joined(lines, "\n");
    CHECK(text.starts_with("job 7 on n[001-500] needed at least 600M on n500"));
    CHECK(mentions(text, "'solver' 300 times on n[201-500] at the job's limit, first after 1s"));
    CHECK(mentions(text, "and 8 more"));
    CHECK(mentions(exported(whole, nullptr, Notation::json), R"("oom_kills":310,)"));

    const std::string svg = draw_chart(whole, nullptr).value();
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
    const FoundJob whole = from_archive(nodes).value();
    CHECK(whole.advice.value().is_request);
    const std::string text = joined(lines_on(whole), "\n");
    CHECK(mentions(lines_on(whole).front(), "(1 of 2 nodes)"));
    CHECK(mentions(text, recorded ? "only 1 of 2 nodes was measured" : "no record of 1 node"));
    CHECK_FALSE(mentions(text, "--mem"));
}

TEST_CASE("an earlier run's record does not stand in for one that has yet to arrive") {
    std::vector nodes{on_node("n1", 900), on_node("n2", 900),
                      on_node("n1", 50, 2, run_start + 20s)};
    for (Record& node : nodes) node.job.restart_count = &node == &nodes.back() ? 1 : 0;
    const FoundJob whole = from_archive(nodes).value();
    CHECK(whole.unrecorded == 1);
    CHECK(whole.run.need.value().estimate == mib(50));
}

TEST_CASE("the report and the picture tell of a node that began late") {
    const FoundJob whole = job_in({on_node("n1", 50), on_node("n2", 90, 2, run_start + 6s)});
    CHECK(mentions(joined(lines_on(whole), "\n"), " 6s to "));
    CHECK(mentions(draw_chart(whole, nullptr).value(), "goes above this scale to 1000M"));
}

TEST_CASE("a list of the largest processes that missed the peak is left out") {
    Record record = on_node("n1", 100, 1);
    record.usage.peak_process = record.steps[0].usage.peak_process = {42, "hog", {}, mib(100)};
    record.steps[0].processes = {{42, "hog", mib(48), mib(48)}};
    CHECK_FALSE(mentions(joined(lines_on(job_in({record})), "\n"), "largest"));
    record.steps[0].processes = {{42, "hog", mib(97), mib(98)}};
    CHECK(mentions(joined(lines_on(job_in({record})), "\n"), "largest     hog 100M"));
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
    CHECK(find_in_archive(tree.root(), {7}).value().size() == 2);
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

    const std::string svg = draw_chart(job_in({record}), nullptr).value();
    CHECK(attribute(svg, R"(stroke-width="2")", "x1") == attribute(svg, "<circle", "cx"));
    CHECK(attribute(svg, ">1 OOM kill", "y") - attribute(svg, ">anonymous<", "y") >= 20);
    CHECK(attribute(svg, ">limit 1000M", "y") - attribute(svg, ">1 OOM kill", "y") >= 20);
    CHECK(attribute(svg, ">brief<", "x") < 850);
}
