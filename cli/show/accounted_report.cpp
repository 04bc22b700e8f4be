#include "cli/show/accounted_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shell/table.hpp"
#include "common/advice/room.hpp"
#include "common/render/advice_text.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t most_rows = 20;

// The fullest node is set against its own share.
std::string job_headline(const JobRecord& job, bool cut_short) {
    const JobAccount& account = *job.account;
    const Record& node = job.fullest();
    const std::string subject =
        fmt::format("job {} on {}", job.facts().id_text(), account.node_list);
    if (!node.usage.need) return subject + ": its memory was not measured";

    const Bytes need = node.usage.need->estimate;
    std::string_view verb = account.need_is_upper_bound ? "needed at most" : "needed";
    if (cut_short && !job.running) {
        verb = account.need_is_upper_bound ? "had reached at most" : "needed at least";
    }
    std::string line =
        fmt::format("{} {} {}{}", subject, verb, size_text(need), job.running ? " so far" : "");
    if (account.nodes > 1) {
        line += node.job.node == account.node_list ? " a node" : " on " + node.job.node;
    }
    if (!node.job.requested) return line;

    const Bytes request = *node.job.requested;
    const bool is_mean =
        account.memory && request == rounded_up(*account.memory / account.nodes, mib(1));
    std::string_view where = account.nodes > 1 ? " a node" : "";
    if (account.uneven) where = is_mean ? " a node on average" : " there";
    return line + fmt::format(", {:.0f}% of the {} requested{}", 100 * ratio(need, request),
                              mem_option_text(request), where);
}

std::string step_headline(const JobRecord& job, const StepRecord& step) {
    const StepAccount& account = *step.account;
    const std::string subject = fmt::format("step {}.{}", job.facts().id_text(), step.id);
    if (!account.largest_task) return subject + ": its memory was not measured";
    return fmt::format("{} needed {}{}{}", subject, step.out_of_memory() ? "at least " : "",
                       size_text(*account.largest_task),
                       account.tasks > 1 ? " in its largest task" : "");
}

// Of too many steps, those that were killed and then the largest, in their own order.
std::vector<const StepRecord*> worth_listing(const Record& node) {
    std::vector<const StepRecord*> steps;
    steps.reserve(node.steps.size());
    for (const StepRecord& step : node.steps) steps.push_back(&step);
    std::ranges::stable_sort(steps, std::greater{}, [](const StepRecord* step) {
        return std::pair(step->out_of_memory(), estimate_of(step->usage));
    });
    steps.resize(std::min(steps.size(), most_rows));
    std::ranges::sort(steps);
    return steps;
}

void add_steps(Lines& lines, const std::vector<const StepRecord*>& steps) {
    if (steps.empty()) return;
    std::vector<Cells> rows{
        {"STEP", "NAME", "STATE", "NODES", "TASKS", "MAX TASK", "ALL TASKS", "JOB ON NODE"}};
    for (const StepRecord* step : steps) {
        const StepAccount& its = *step->account;
        rows.push_back({step->id, clipped(step->name.value_or("-"), 16), its.state,
                        std::to_string(its.nodes), std::to_string(its.tasks),
                        size_cell(its.largest_task), size_cell(its.all_tasks),
                        size_cell(its.job_on_node)});
    }
    std::string_view label = "steps";
    for (const std::string& row : aligned(rows, "<<<>>>>>")) {
        lines.push_back(labelled(std::exchange(label, ""), row));
    }
}

void add_notes(Lines& lines, const JobRecord& job) {
    const JobAccount& account = *job.account;
    const auto note = [&](std::string_view text) { lines.push_back(labelled("note", text)); };
    if (!job.largest().usage.need) {
        return note(job.running
                        ? "only its owner and root can ask a running step for its figures"
                        : "it ended before its first poll, or JobAcctGatherType gathers nothing");
    }
    if (account.need_is_upper_bound) {
        lines.push_back(labelled(
            "bound", "an upper bound: without fs/mem_node, the tasks' peaks are added up"));
    }
    if (const auto caveat = caveat_of(account.gatherer); !caveat.empty()) note(caveat);
    if (account.may_be_cache) note("MaxRSS may be page cache, which the job did not need");
    if (account.measured_nodes < account.nodes) {
        note(fmt::format("only {} of {} nodes {} measured: Slurm sees only what srun starts",
                         account.measured_nodes, account.nodes,
                         account.measured_nodes == 1 ? "was" : "were"));
    }
}

}  // namespace

Lines accounted_lines(const JobRecord& job, const StepRecord* step,
                      const std::optional<Advice>& advice, Charset charset) {
    const Record& largest = job.largest();
    const auto own = advise(job);
    Lines lines{step != nullptr ? step_headline(job, *step)
                                : job_headline(job, own && own->is_minimum())};
    const auto add = [&](std::string_view label, const std::string& text) {
        if (!text.empty()) lines.push_back(labelled(label, text));
    };
    add("job", fmt::format("'{}', {} after {}", job.facts().name.value_or(""), job.account->state,
                           duration_text(job.account->elapsed)));
    if (step != nullptr ? step->out_of_memory() : job.out_of_memory()) {
        const bool node_ran_out = own && own->basis == Basis::node_out_of_memory;
        add("killed", node_ran_out ? "because the node itself was out of memory"
                                   : "it ran out of memory, so its true need is higher");
    }
    if (&largest != &job.fullest() && step == nullptr) {
        add("largest", fmt::format("{} on {}, which had a larger share",
                                   size_text(largest.usage.need->estimate), largest.job.node));
    }
    add_steps(lines, step != nullptr ? std::vector{step} : worth_listing(largest));
    if (step == nullptr && largest.steps.size() > most_rows) {
        add("", "and " + counted(largest.steps.size() - most_rows, "smaller step"));
    }
    add("files", files_text(largest, largest.usage));
    add_notes(lines, job);
    if (advice) add("next time", advice_text(*advice));

    for (std::string& line : lines) line = printable(line, charset);
    return lines;
}

}  // namespace highwater::cli
