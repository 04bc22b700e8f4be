#include "cli/show/report.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/jobs/node_spread.hpp"
#include "cli/shell/table.hpp"
#include "cli/show/kills.hpp"
#include "common/render/advice_text.hpp"
#include "common/render/format.hpp"
#include "common/render/headline.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t most_node_rows = 6;
constexpr std::size_t most_step_rows = 8;

// Of too many nodes, the fullest few and the emptiest.
Lines node_table(const std::vector<Record>& nodes) {
    if (nodes.size() < 2) return {};
    std::vector<Cells> rows{{"NODE", "NEED", "SHARE", "USED"}};
    const auto add = [&](const Record& node) {
        const auto used = share_used(node);
        rows.push_back({node.job.node, size_cell(estimate_of(node.usage)),
                        used ? mem_option_text(*node.job.requested) : "-",
                        used ? fmt::format("{:.0f}%", 100 * *used) : "-"});
    };
    const std::size_t top = nodes.size() > most_node_rows ? most_node_rows - 2 : nodes.size() - 1;
    for (std::size_t index = 0; index < top; ++index) add(nodes[index]);
    if (const auto between = nodes.size() - top - 1; between > 0) {
        rows.push_back({fmt::format("{} more", between)});
    }
    add(nodes.back());
    return aligned(rows, "<>>>");
}

std::string_view ending_text(const RunStep& step) {
    constexpr std::array<std::string_view, 3> states{"COMPLETED", "CANCELLED", "FAILED"};
    if (step.kills.any()) return "OUT_OF_MEMORY";
    if (!step.ending) return step.whole ? "-" : "RUNNING";
    return states.at(static_cast<std::size_t>(*step.ending));
}

// Of too many steps, those that were killed and then the largest, in their own order.
Lines step_table(const Run& run, const RunStep* only) {
    std::vector<const RunStep*> steps;
    for (const RunStep& step : run.steps) {
        if (only == nullptr || only == &step) steps.push_back(&step);
    }
    std::ranges::stable_sort(steps, std::greater{}, [](const RunStep* step) {
        return std::pair(step->kills.any(), step->largest_task);
    });
    const std::size_t left_out = rise(most_step_rows, steps.size());
    steps.resize(steps.size() - left_out);
    std::ranges::sort(steps);
    if (steps.empty()) return {};

    std::vector<Cells> rows{
        {"STEP", "NAME", "STATE", "NODES", "TASKS", "MAX TASK", "ALL TASKS", "JOB ON NODE"}};
    for (const RunStep* step : steps) {
        rows.push_back({step->id, clipped(step->name.value_or("-"), 16),
                        std::string(ending_text(*step)), std::to_string(step->nodes),
                        std::to_string(step->tasks), size_cell(step->largest_task),
                        size_cell(step->all_tasks), size_cell(step->job_on_node)});
    }
    if (std::ranges::none_of(steps, [](auto* step) { return step->job_on_node.has_value(); })) {
        for (Cells& row : rows) row.pop_back();
    }
    Lines lines = aligned(rows, "<<<>>>>>");
    if (left_out > 0) lines.push_back("and " + counted(left_out, "smaller step"));
    return lines;
}

class JobReport {
public:
    JobReport(const FoundJob& job, const RunStep* step, Charset charset)
        : job_(job), step_(step), charset_(charset) {}

    Lines write(const std::optional<GpuType>& smaller_gpu) && {
        lines_.push_back(headline_of(run_, step_));
        add("job", job_text());
        if (spread_) {
            add_details();
        } else {
            add("killed", killed_at_text(step_ != nullptr ? step_->kills : run_.kills));
            add("files", files_text(run_));
            add_other_nodes();
        }
        if (run_.job.id != 0) add("steps", step_table(run_, step_));
        add_notes();
        add_resources(smaller_gpu);
        add_advice();
        add("source", source_text());
        for (std::string& line : lines_) line = printable(line, charset_);
        return std::move(lines_);
    }

private:
    void add(std::string_view label, std::string_view text) {
        if (!text.empty()) lines_.push_back(labelled(label, text));
    }

    // The label goes on the first line only.
    void add(std::string_view label, const Lines& texts) {
        for (const std::string& text : texts) add(std::exchange(label, ""), text);
    }

    // Accounting stores a quote in a name as a backtick, so a record's name is the better.
    [[nodiscard]] std::string job_text() const {
        const Allocation& allocation = run_.allocation;
        Lines parts;
        const auto& name = job_.nodes.empty() || !job_.nodes.front().job.name
                               ? run_.job.name
                               : job_.nodes.front().job.name;
        if (name) parts.push_back("'" + *name + "'");
        if (allocation.started) {
            const bool running = run_.ending == RunEnding::running;
            const std::string state = running ? "running" : allocation.state;
            parts.push_back(fmt::format("{} {} {}", state.empty() ? "ended" : state,
                                        running ? "for" : "after",
                                        duration_text(allocation.elapsed)));
        }
        if (run_.kills.any()) parts.emplace_back("ran out of memory");
        return joined(parts, ", ");
    }

    void add_details() {
        const Record& node = *spread_->fullest;
        const WallTime start = run_.steps.empty() ? WallTime{} : run_.steps.front().started;
        add("killed", kill_lines(spread_->nodes, start));
        std::ranges::move(detail_lines(node, spread_->step, charset_, start),
                          std::back_inserter(lines_));
        if (run_.ending == RunEnding::running && node.usage.latest && step_ == nullptr) {
            add("now",
                fmt::format("running, and needs {}", size_text(node.usage.latest->held.need())));
        }
        add("nodes", node_table(spread_->nodes));
        add("imbalance", spread_->imbalance_text());
    }

    void add_other_nodes() {
        if (step_ != nullptr) return;
        if (run_.fullest && run_.fullest->node != run_.job.node && !run_.fullest->node.empty()) {
            add("largest", fmt::format("{} on {}, which had a larger share",
                                       size_text(run_.need->estimate), run_.job.node));
        }
        if (job_.this_node) add("this node", headline_of(run_of(*job_.this_node), nullptr));
    }

    [[nodiscard]] std::string_view why_unmeasured() const {
        if (run_.ending != RunEnding::running) {
            return "it ended before its first poll, or JobAcctGatherType gathers nothing";
        }
        return geteuid() == 0 || geteuid() == run_.job.uid
                   ? "its steps have no figures yet; ask again in a moment"
                   : "only its owner and root can ask a running step for its figures";
    }

    void add_notes() {
        if (!run_.need) return add("note", job_.rows ? why_unmeasured() : "");
        if (run_.need_is_upper_bound) {
            add("bound", "an upper bound: without fs/mem_node, the tasks' peaks are added up");
        }
        if (!spread_) add("note", caveat_of(run_.measurer));
        if (run_.may_be_cache) add("note", "MaxRSS may be page cache, which the job did not need");

        const std::uint32_t nodes = run_.allocation.nodes;
        if (job_.unrecorded > 0 && job_.origin != Origin::node) {
            add("missing", fmt::format("no record of {} is here, so the job may have needed more",
                                       counted(job_.unrecorded, "node")));
        }
        if (run_.measured_nodes + job_.unrecorded < nodes) {
            add("missing",
                fmt::format("only {} of {} nodes {} measured: Slurm sees only what srun starts",
                            run_.measured_nodes, nodes, run_.measured_nodes == 1 ? "was" : "were"));
        }
    }

    void add_resources(const std::optional<GpuType>& smaller_gpu) {
        Lines gpus = gpu_lines(run_, job_.gpus(), step_, charset_);
        if (smaller_gpu) {
            gpus.push_back(fmt::format(
                "the peak would fit this cluster's gpu:{}, a {} of {} GB", smaller_gpu->name,
                smaller_gpu->is_slice ? "MIG slice" : "card", smaller_gpu->gigabytes));
        }
        add("gpu", gpus);
        add("cpu", cpu_text(run_, step_));
        add("time", time_used_text(run_, step_));
    }

    // The id that sbatch printed for an array must not give advice that kills its other tasks.
    [[nodiscard]] std::string array_advice_text(const SeriesAdvice& highest) const {
        const SeriesCounts& counts = job_.array->counts();
        const bool own_is_higher = job_.advice && job_.advice->mem > highest.advice.mem;
        return fmt::format("{}; that covers the array's {} so far, of which {} needed the most",
                           advice_text(own_is_higher ? *job_.advice : highest.advice),
                           counted(counts.runs, "run"),
                           own_is_higher ? run_.job.id_text() : highest.set_by);
    }

    void add_advice() {
        const auto for_array = job_.array ? job_.array->advice() : std::nullopt;
        if (for_array) {
            add("next time", array_advice_text(*for_array));
        } else {
            add("next time", next_time_text(run_, job_.advice, job_.policy));
        }
        if (job_.earlier_runs > 0) {
            add("requeued",
                fmt::format("the advice also weighs {}, of which {} ran out of memory",
                            counted(job_.earlier_runs, "earlier run"), job_.earlier_kills));
        }
        if (job_.family > 1 && run_.job.het_leader) {
            add("components", fmt::format("{0}+0 to {0}+{1}, each with its own --mem",
                                          *run_.job.het_leader, job_.family - 1));
        }
    }

    [[nodiscard]] std::string source_text() const {
        switch (job_.origin) {
            case Origin::node:
                return "this node's record, " + job_.path;
            case Origin::file:
                return "the file " + job_.path;
            case Origin::history:
                return "its owner's history in " + job_.path;
            default:
                return "Slurm's accounting";
        }
    }

    const FoundJob& job_;
    const Run& run_ = job_.run;
    const RunStep* step_;
    Charset charset_;
    std::optional<NodeSpread> spread_ =
        NodeSpread::of(job_.nodes, step_ != nullptr ? step_->id : "");
    Lines lines_;
};

}  // namespace

Lines job_lines(const FoundJob& job, const RunStep* step, Charset charset,
                const std::optional<GpuType>& smaller_gpu) {
    return JobReport(job, step, charset).write(smaller_gpu);
}

}  // namespace highwater::cli
