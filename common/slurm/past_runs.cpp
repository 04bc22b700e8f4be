#include "common/slurm/past_runs.hpp"

#include "common/base/text.hpp"

namespace highwater {
namespace {

// From "-n4", "-n 4", "--ntasks=4" or "--ntasks 4".
std::optional<std::uint32_t> count_on_line(std::string_view line, std::string_view letter,
                                           std::string_view name) {
    line = line.substr(0, line.find(" --wrap"));
    while (!line.empty()) {
        std::string_view value = take_until(line, ' ');
        if (value.starts_with(letter)) {
            value.remove_prefix(letter.size());
        } else if (take_until(value, '=') != name) {
            continue;
        }
        return parse_number<std::uint32_t>(value.empty() ? take_until(line, ' ') : value);
    }
    return std::nullopt;
}

}  // namespace

JobShape shape_of(const SacctJob& job) {
    JobShape shape{job.nodes, job.requested_cpus, count_on_line(job.submit_line, "-n", "--ntasks")};
    const auto each = count_on_line(job.submit_line, "-c", "--cpus-per-task").value_or(0);
    if (!shape.tasks && each > 0) shape.tasks = shape.cpus / each;

    // The line also holds the script's own arguments, so the number must fit the CPUs.
    if (shape.tasks > 0U && shape.cpus % *shape.tasks == 0) return shape;
    shape.tasks.reset();
    for (const SacctStep& step : job.steps) {
        if (parse_number(step.id) && step.cpus == job.cpus) keep_larger(shape.tasks, {step.tasks});
    }
    return shape;
}

std::string comment_of(const SacctJob& job) {
    return job.comment.empty() ? std::string(comment_on_line(job.submit_line)) : job.comment;
}

std::optional<PastRun> past_run(const SacctJob& job, const RunSources& sources,
                                const Policy& policy) {
    if (!job.started || !job.ended || job.facts.het_leader) return std::nullopt;
    auto past = past_run(sources.best(job), shape_of(job), policy);
    if (past) past->family = name_family(work_name(job.facts.name.value_or(""), comment_of(job)));
    return past;
}

std::string lowering_obstacle(const Site& site) {
    if (!policy_of(site).over_memory_kill) return {};
    return "OverMemoryKill would cancel a job that was given too little";
}

}  // namespace highwater
