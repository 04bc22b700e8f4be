// Replays what real jobs' samplers observed. Each trace is KERNEL/WAY/CASE.MIB.jsonl in
// tests/traces, where MIB is the job's true need. 'tests/benchmark KERNEL traces' records them.

#include "common/record/trace.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/model/step_model.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

struct Replay {
    std::string name;
    Bytes truth;
    StepModel model;
    Bytes all_marks;  // the sum of its processes' VmHWM

    // 3% or 8 MiB: a process's own stack, heap and page tables come on top of what it holds.
    [[nodiscard]] Bytes tolerance() const { return std::max(scaled(truth, 0.03), mib(8)); }
    [[nodiscard]] bool is_right(const Need& need) const {
        return distance(need.estimate, truth) <= tolerance();
    }
    void check_bounds(const Need& need) const {
        CHECK(need.low <= truth + tolerance());
        CHECK(need.high.value() >= truth);
    }
};

// The task's own process and its children. Exit records come from the whole node.
Bytes sum_of_marks(const Trace& trace) {
    const pid_t root = trace.start.tasks.at(0).pid;
    std::map<pid_t, Bytes> marks;
    for (const Observation& observation : trace.observations) {
        std::vector<ExitRecord> exits;
        if (const auto* sample = std::get_if<CgroupSample>(&observation)) {
            exits = sample->exits.value_or(exits);
        } else if (const auto* scan = std::get_if<ProcessSample>(&observation)) {
            exits = scan->exits;
        }
        for (const ExitRecord& exit : exits) {
            if (exit.process.pid != root && exit.parent != root) continue;
            keep_larger(marks[exit.process.pid], exit.process.peak);
        }
    }
    Bytes sum;
    for (const auto& [pid, mark] : marks) sum += mark;
    return sum;
}

std::vector<Replay> replay_all(const std::string& way) {
    std::vector<Replay> replays;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(TRACES)) {
        const std::filesystem::path& path = entry.path();
        if (path.parent_path().filename() != way) continue;
        const Trace trace = parse_trace(read_file(path).value()).value();
        const auto truth = parse_number(path.stem().extension().string().substr(1));
        Replay& replay = replays.emplace_back(
            Replay{path, mib(truth.value()), StepModel(trace.start), sum_of_marks(trace)});
        for (const Observation& observation : trace.observations) replay.model.add(observation);
    }
    REQUIRE(replays.size() >= 10);
    return replays;
}

}  // namespace

TEST_CASE("with the probe, every hard case is right for the step and for the job") {
    for (const Replay& replay : replay_all("probe")) {
        CAPTURE(replay.name);
        for (const auto& figures : {replay.model.step().value(), replay.model.job().value()}) {
            CAPTURE(figures.need.estimate);
            CHECK(replay.is_right(figures.need));
            CHECK(figures.measured_by == MeasuredBy::probe);
            replay.check_bounds(figures.need);
        }
        CHECK(replay.model.step_history().peak_process.value().name == "burn");
    }
}

TEST_CASE(
    "by samples, no hard case reads low, and none higher than its processes' peaks add up to") {
    for (const Replay& replay : replay_all("samples")) {
        const Need need = replay.model.job().value().need;
        CAPTURE(replay.name, need.estimate);
        replay.check_bounds(need);
        CHECK(need.estimate >= replay.truth);

        // Marks do not say whether processes peaked together, nor whether a peak was lazily freed.
        // So the answer must be right only where they add up to the truth.
        CHECK((replay.is_right(need) || need.estimate <= replay.all_marks + replay.tolerance()));
        if (replay.all_marks <= replay.truth + replay.tolerance()) CHECK(replay.is_right(need));
    }
}

TEST_CASE("a trace is the same after being read and written again") {
    const std::string text = read_file(TRACES "/6.1-v1/probe/short-tools.73.jsonl").value();
    CHECK(to_json_lines(parse_trace(text).value()) == text);
    CHECK(mentions(parse_trace(text + "{\"other\":1}\n").error().message, "not a trace"));
}
