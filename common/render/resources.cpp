#include "common/render/resources.hpp"

#include <fmt/core.h>

namespace highwater {
namespace {

// A job that idles on many CPUs is the case to show, so a small share keeps a decimal.
std::string fine_percent_text(double share) {
    const double percent = 100 * share;
    if (percent > 0 && percent < 0.05) return "<0.1%";
    return fmt::format("{:.{}f}%", percent, percent > 0 && percent < 9.95 ? 1 : 0);
}

std::string lasted_text(Microseconds time) {
    return time == 0us ? "0s" : duration_text(std::chrono::round<Milliseconds>(time));
}

}  // namespace

std::string cpu_text(const Run& run, const RunStep* step) {
    const auto& use = step != nullptr ? step->cpu : run.cpu;
    if (!use) return {};
    std::string time = lasted_text(use->time) + " of CPU time";
    if (use->elapsed <= 0ms) return time;

    std::string text = fmt::format("{:.2f} CPUs busy on average",
                                   in_seconds(use->time) / in_seconds(use->elapsed));
    if (const auto share = use->efficiency()) {
        text = fmt::format("{} of {} CPU{}", fine_percent_text(*share), *use->cpus,
                           use->cpus == 1U ? "" : "s");
    }
    if (step == nullptr && use->nodes < run.allocation.nodes) {
        text += fmt::format(" on {} of {} nodes", use->nodes, run.allocation.nodes);
    }
    return fmt::format("{} ({})", text, time);
}

std::string time_used_text(const Run& run, const RunStep* step) {
    if (step != nullptr) return step->cpu ? lasted_text(step->cpu->elapsed) : "";
    const Allocation& allocation = run.allocation;
    if (!allocation.started) return {};

    const std::string time =
        lasted_text(allocation.elapsed) + (run.ending == RunEnding::running ? " so far" : "");
    const auto& limit = run.job.time_limit;
    if (limit <= 0us) return time + (allocation.unlimited_time ? ", with no limit" : "");
    return fmt::format("{}, {} of the {} limit", time,
                       fine_percent_text(in_seconds(allocation.elapsed) / in_seconds(*limit)),
                       lasted_text(*limit));
}

}  // namespace highwater
