#include "common/facts/run.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A script that has completed may well have stopped a step itself, such as a monitor.
RunEnding ending_of_steps(const Run& run) {
    const RunStep* script = run.step("batch");
    const bool script_completed = script != nullptr && script->ending == Ending::completed;
    Ending worst = Ending::completed;
    for (const RunStep& step : run.steps) {
        if (step.id != "extern") keep_larger(worst, step.ending.value_or(worst));
    }
    if (worst == Ending::failed) return RunEnding::failed;
    return worst == Ending::cancelled && !script_completed ? RunEnding::cancelled
                                                           : RunEnding::completed;
}

}  // namespace

std::optional<double> CpuUse::efficiency() const {
    if (cpus <= 0U || elapsed <= 0ms) return std::nullopt;
    return in_seconds(time) / (in_seconds(elapsed) * *cpus);
}

bool Run::killed_by_request() const {
    return kills.at_job_limit || std::ranges::any_of(steps, [](const RunStep& step) {
               return step.kills.at_step_limit && !step.own_option;
           });
}

bool Run::killed_by_step_option() const {
    return std::ranges::any_of(
        steps, [](const RunStep& step) { return step.kills.at_step_limit && step.own_option; });
}

// Steps that follow one another may each be flat, though the next would have needed more. So a run
// is flat only if its largest step lasted for most of it.
Trend Run::trend() const {
    Trend trend = Trend::flat;
    const RunStep* largest = nullptr;
    for (const RunStep& step : steps) {
        if (step.id == "extern" || (kills.any() && !step.kills.any())) continue;
        if (step.ending != Ending::completed) trend = std::min(trend, step.trend);
        if (largest == nullptr || step.largest_task > largest->largest_task) largest = &step;
    }
    const bool lasted = largest != nullptr && largest->trend == Trend::flat &&
                        (largest->ended - largest->started) * 2 > allocation.elapsed;
    return lasted ? trend : std::min(trend, Trend::changing);
}

const RunStep* Run::step(std::string_view id) const {
    const auto found = std::ranges::find(steps, id, &RunStep::id);
    return found != steps.end() ? &*found : nullptr;
}

void Run::sum_up_steps() {
    const std::string& state = allocation.state;
    ending = ending_of_steps(*this);
    if (state == "FAILED" || state == "OUT_OF_MEMORY") {
        ending = RunEnding::failed;
    } else if (state == "TIMEOUT") {
        ending = RunEnding::timed_out;
    } else if (!state.empty() && !allocation.ended) {
        ending = RunEnding::running;
    } else if (!state.empty() && state != "COMPLETED" && ending == RunEnding::completed) {
        ending = RunEnding::cancelled;
    }
    for (const RunStep& step : steps) {
        kills |= step.kills;
        if (!step.whole && step.id != "extern") whole = false;
    }
    if (state == "OUT_OF_MEMORY" && !kills.any()) kills.at_job_limit = true;
}

}  // namespace highwater
