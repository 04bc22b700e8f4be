#include "common/render/headline.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {
namespace {

std::string_view verb_for(bool upper_bound, bool cut_short) {
    if (upper_bound) return cut_short ? "had reached at most" : "needed at most";
    return cut_short ? "needed at least" : "needed";
}

std::string share_text(Bytes need, const std::optional<Bytes>& share, std::string_view where) {
    // Where memory is not scheduled, Slurm shows 1 MiB as the request.
    if (share <= mib(1)) return {};
    return fmt::format(", {:.0f}% of the {} requested{}", 100 * ratio(need, *share),
                       mem_option_text(*share), where);
}

// One node's record names just that node, though the job may have had more.
bool is_one_of_several(const Run& run) {
    return run.allocation.state.empty() && run.allocation.nodes > 1 && run.measured_nodes <= 1;
}

std::string need_of_step(const RunStep& step) {
    const bool cut_short = step.kills.any() || step.ending > Ending::completed;
    const Bytes need = step.need->estimate;
    return fmt::format("{} {}{}{}", verb_for(step.need_is_upper_bound, cut_short), size_text(need),
                       step.nodes > 1 ? " a node" : "", share_text(need, step.share, ""));
}

std::string need_of_run(const Run& run) {
    const NodeNeed& fullest = *run.fullest;
    const bool running = run.ending == RunEnding::running;
    const bool cut_short = run.kills.any() || (!running && run.ending != RunEnding::completed);
    const std::string_view verb = run.measured() || run.need_is_upper_bound
                                      ? verb_for(run.need_is_upper_bound, cut_short)
                                      : "was seen with";
    std::string text =
        fmt::format("{} {}{}", verb, size_text(fullest.need), running ? " so far" : "");
    std::string_view where;
    if (run.allocation.nodes > 1 && !is_one_of_several(run)) {
        text += fullest.node.empty() ? " a node" : " on " + fullest.node;
        const bool is_mean = !run.allocation.state.empty() && fullest.share &&
                             *fullest.share * run.allocation.nodes == run.allocation.memory;
        where = " a node";
        if (run.uneven_shares) where = is_mean ? " a node on average" : " there";
    }
    return text + share_text(fullest.need, fullest.share, where);
}

}  // namespace

std::string subject_of(const Run& run, const RunStep* step) {
    const Allocation& allocation = run.allocation;
    std::string what = "job " + run.job.id_text();
    if (step != nullptr) what = fmt::format("step {}.{}", run.job.id_text(), step->id);
    if (run.job.id == 0) what = "the command";
    if (is_one_of_several(run)) {
        return fmt::format("{} on {} (1 of {} nodes)", what, allocation.node_list,
                           allocation.nodes);
    }
    constexpr std::size_t longest_list = 30;
    const std::uint32_t nodes = step != nullptr ? step->nodes : allocation.nodes;
    if (nodes == allocation.nodes && (nodes == 1 || allocation.node_list.size() <= longest_list)) {
        return fmt::format("{} on {}", what, allocation.node_list);
    }
    return fmt::format("{} on {}", what, counted(nodes, "node"));
}

std::string headline_of(const Run& run, const RunStep* step) {
    const std::string subject = subject_of(run, step);
    if (step != nullptr ? !step->need : !run.fullest)
        return subject + ": its memory was not measured";
    return subject + " " + (step != nullptr ? need_of_step(*step) : need_of_run(run));
}

}  // namespace highwater
