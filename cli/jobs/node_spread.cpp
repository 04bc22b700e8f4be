#include "cli/jobs/node_spread.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/shell/table.hpp"
#include "common/advice/advice.hpp"
#include "common/advice/room.hpp"
#include "common/render/format.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater::cli {
namespace {

Record figures_of(const Record& node, const StepRecord* step) {
    Record figures;
    figures.job = node.job;
    figures.source = node.source;
    figures.usage = step != nullptr ? step->usage : node.usage;
    if (step != nullptr) figures.job.requested = share_of(node, *step);
    return figures;
}

std::vector<StepRecord> steps_over_nodes(const JobRecord& job, const std::string& only) {
    std::map<std::string, StepRecord> by_id;
    for (const Record& node : job.nodes) {
        for (const StepRecord& step : node.steps) {
            if (!only.empty() && step.id != only) continue;
            const auto [place, is_new] = by_id.try_emplace(step.id);
            StepRecord& all = place->second;
            all.id = step.id;
            all.started = is_new ? step.started : std::min(all.started, step.started);
            all.partial = step.partial || (!is_new && all.partial);
            keep_larger(all.name, step.name);
            keep_larger(all.updated, step.updated);
            keep_larger(all.usage.oom_kills, step.usage.oom_kills);
        }
    }
    std::vector<StepRecord> steps;
    steps.reserve(by_id.size());
    for (auto& [id, step] : by_id) steps.push_back(std::move(step));
    std::ranges::stable_sort(steps, {}, &StepRecord::started);
    return steps;
}

}  // namespace

std::optional<double> share_used(const Record& node) {
    if (!node.usage.need || node.job.requested <= Bytes{}) return std::nullopt;
    return ratio(node.usage.need->estimate, *node.job.requested);
}

Result<NodeSpread> NodeSpread::of(const JobRecord& whole, const std::string& step_id) {
    NodeSpread spread;
    spread.cut_short = step_id.empty() && whole.account && whole.account->state != "COMPLETED";
    for (const Record& node : whole.nodes) {
        const StepRecord* step = node.step(step_id);
        if (step == nullptr && !step_id.empty()) continue;
        spread.job.nodes.push_back(figures_of(node, step));
        keep_larger(spread.cut_short,
                    step != nullptr ? step->ending > Ending::completed : ended_early(node));
    }
    if (spread.job.nodes.empty()) {
        return fail(fmt::format("the records of job {} have no step {}; leave the step out",
                                whole.facts().id_text(), step_id));
    }
    std::ranges::stable_sort(spread.job.nodes, std::greater{}, [](const Record& node) {
        return std::pair(share_used(node), estimate_of(node.usage));
    });
    const auto whole_record = [&](const Record& figures) {
        return &*std::ranges::find(whole.nodes, figures.job.node,
                                   [](const Record& node) { return node.job.node; });
    };
    spread.largest = whole_record(spread.job.largest());
    spread.fullest = whole_record(spread.job.nodes.front());
    spread.step = spread.fullest->step(step_id);
    spread.steps = steps_over_nodes(whole, step_id);
    keep_larger(spread.cut_short, spread.job.out_of_memory());
    return spread;
}

std::string NodeSpread::headline() const {
    std::vector<std::string> names;
    names.reserve(job.nodes.size());
    for (const Record& node : job.nodes) names.push_back(node.job.node);
    const Record& node = job.nodes.front();
    std::string line = step != nullptr ? fmt::format("step {}.{}", node.job.id_text(), step->id)
                                       : "job " + node.job.id_text();
    const std::string list = fold_ranges(names);
    line += " on " + (list.size() > 30 && names.size() > 1 ? counted(names.size(), "node") : list);
    if (step == nullptr && node.job.node_count > names.size()) {
        line += fmt::format(" ({} of {} nodes)", names.size(), *node.job.node_count);
    }
    if (!node.usage.need) return line + ": its memory was not measured";

    line += fmt::format(" needed {}{}", cut_short ? "at least " : "",
                        size_text(node.usage.need->estimate));
    if (names.size() > 1) line += " on " + node.job.node;
    if (const auto used = share_used(node)) {
        line += fmt::format(", {:.0f}% of the {} requested{}", 100 * *used,
                            mem_option_text(*node.job.requested), names.size() > 1 ? " there" : "");
    }
    return line;
}

std::string NodeSpread::imbalance_text() const {
    const auto imbalance = job.imbalance();
    if (!imbalance) return {};
    const Record& least = *std::ranges::min_element(job.nodes, {}, [](const Record& node) {
        return estimate_of(node.usage).value_or(Bytes::max());
    });
    if (&least == &job.largest()) return "none";
    return fmt::format("{} needed {:.2f} times the mean, and {} the least: {}",
                       job.largest().job.node, *imbalance, least.job.node,
                       size_cell(estimate_of(least.usage)));
}

}  // namespace highwater::cli
