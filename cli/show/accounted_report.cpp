#include "cli/show/accounted_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shell/table.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t most_rows = 20;

std::string job_headline(const AccountedJob& job, const Assessment& assessment) {
    const std::string subject =
        fmt::format("job {} on {}", JobId::of(job.facts).job_text(), job.facts.node);
    if (!assessment.need) return subject + ": its memory was not measured";

    std::string_view verb = assessment.upper_bound ? "needed at most" : "needed";
    if (assessment.out_of_memory) {
        verb = assessment.upper_bound ? "had reached at most" : "needed at least";
    }
    std::string line = fmt::format("{} {} {}{}", subject, verb, size_text(*assessment.need),
                                   assessment.running ? " so far" : "");
    if (job.nodes > 1) {
        line += assessment.fullest_node.empty() ? " a node" : " on " + assessment.fullest_node;
    }
    if (const auto request = job.memory_per_node()) {
        line +=
            fmt::format(", {:.0f}% of the {} requested{}", 100 * ratio(*assessment.need, *request),
                        mem_option_text(*request), job.nodes > 1 ? " a node" : "");
    }
    return line;
}

std::string step_headline(const AccountedJob& job, const AccountedStep& step) {
    const std::string subject = fmt::format("step {}.{}", JobId::of(job.facts).job_text(), step.id);
    if (!step.figures.task) return subject + ": its memory was not measured";
    return fmt::format("{} needed {}{}{}", subject, step.out_of_memory() ? "at least " : "",
                       size_text(*step.figures.task), step.tasks > 1 ? " in its largest task" : "");
}

// Of too many steps, those that were killed and then the largest, in their own order.
std::vector<const AccountedStep*> worth_listing(const AccountedJob& job) {
    std::vector<const AccountedStep*> steps;
    steps.reserve(job.steps.size());
    for (const AccountedStep& step : job.steps) steps.push_back(&step);
    std::ranges::stable_sort(steps, std::greater{}, [](const AccountedStep* step) {
        return std::pair(step->out_of_memory(), node_bound(*step));
    });
    steps.resize(std::min(steps.size(), most_rows));
    std::ranges::sort(steps);
    return steps;
}

void add_steps(Lines& lines, const std::vector<const AccountedStep*>& steps) {
    if (steps.empty()) return;
    std::vector<Cells> rows{
        {"STEP", "STATE", "NODES", "TASKS", "MAX TASK", "ALL TASKS", "JOB ON NODE"}};
    for (const AccountedStep* step : steps) {
        const StepFigures& figures = step->figures;
        rows.push_back({step->id, step->state, std::to_string(step->nodes),
                        std::to_string(step->tasks), size_cell(figures.task),
                        size_cell(figures.all_tasks), size_cell(figures.node)});
    }
    std::string_view label = "steps";
    for (const std::string& row : aligned(rows, "<<>>>>>")) {
        lines.push_back(labelled(std::exchange(label, ""), row));
    }
}

std::string next_time(const Assessment& assessment) {
    const std::string option = "--mem=" + mem_option_text(*assessment.mem);
    if (assessment.out_of_memory) {
        return "at least " + option + ", and double it if it is killed again";
    }
    if (assessment.running) return "at least " + option + ", going by the run so far";
    if (assessment.mem_is_request)
        return option + " again: the bound cannot show that less would do";
    return assessment.upper_bound ? option + ", from the upper bound" : option;
}

}  // namespace

Lines accounted_lines(const AccountedJob& job, const AccountedStep* step,
                      const Assessment& assessment, Charset charset) {
    Lines lines{step != nullptr ? step_headline(job, *step) : job_headline(job, assessment)};
    lines.push_back(labelled("job", fmt::format("'{}', {} after {}", job.facts.name.value_or(""),
                                                job.state, duration_text(job.elapsed))));
    if (step != nullptr ? step->out_of_memory() : assessment.out_of_memory) {
        lines.push_back(labelled("killed", "it ran out of memory, so its true need is higher"));
    }
    add_steps(lines, step != nullptr ? std::vector{step} : worth_listing(job));
    if (step == nullptr && job.steps.size() > most_rows) {
        lines.push_back(
            labelled("", "and " + counted(job.steps.size() - most_rows, "smaller step")));
    }
    if (assessment.upper_bound) {
        lines.push_back(labelled(
            "bound", "an upper bound: without fs/mem_node, the tasks' peaks are added up"));
    }
    if (!assessment.need) {
        lines.push_back(labelled(
            "note", assessment.running
                        ? "only its owner and root can ask a running step for its figures"
                        : "it ended before its first poll, or JobAcctGatherType gathers nothing"));
    } else if (const auto caveat = caveat_of(assessment.gatherer); !caveat.empty()) {
        lines.push_back(labelled("note", caveat));
    }
    if (assessment.mem) lines.push_back(labelled("next time", next_time(assessment)));

    for (std::string& line : lines) line = printable(line, charset);
    return lines;
}

}  // namespace highwater::cli
