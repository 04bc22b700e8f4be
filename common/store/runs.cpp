#include "common/store/runs.hpp"

#include <algorithm>
#include <cstdio>

#include "common/store/safe_folder.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

std::optional<ClosedMark> closed_mark(const LockedState& state, std::uint32_t job) {
    const auto folder = open_inside(state.jobs, layout::job_folder(job), O_RDONLY | O_DIRECTORY);
    if (!folder) return std::nullopt;
    for (const std::string& name : names_in(*folder)) {
        if (const auto mark = ClosedMark::parse(name)) return mark;
    }
    return std::nullopt;
}

// The job's runs that have ended on this node. Another user's are from before Slurm reused the id.
std::vector<JobFacts> ended_runs(const LockedState& state, const CloseJob& request) {
    std::vector<JobFacts> runs;
    const auto add = [&](const std::string& name) {
        const auto folder = open_inside(state.jobs, name, O_RDONLY | O_DIRECTORY);
        if (!folder) return false;
        auto record = read_record(*folder, layout::record);
        if (record && record->job.uid == request.uid) runs.push_back(std::move(record->job));
        return true;
    };
    unsigned number = 1;
    while (add(layout::earlier_run_folder(request.job, number))) ++number;
    add(layout::job_folder(request.job));
    return runs;
}

std::uint32_t lowest_next_restart_count(const std::vector<JobFacts>& ended) {
    auto lowest = static_cast<std::uint32_t>(ended.size());
    for (const JobFacts& run : ended) {
        if (run.restart_count) lowest = std::max(lowest, *run.restart_count + 1);
    }
    return lowest;
}

}  // namespace

void set_aside_ended_run(const LockedState& state, std::uint32_t job) {
    const std::string folder = layout::job_folder(job);
    if (!has_entry(state.jobs, folder)) return;
    std::string name;
    for (unsigned number = 1; name.empty() || has_entry(state.jobs, name); ++number) {
        name = layout::earlier_run_folder(job, number);
    }
    renameat(state.jobs.get(), folder.c_str(), state.jobs.get(), name.c_str());
}

bool belongs_to_ended_run(const LockedState& state, std::uint32_t job, const BootTime& started) {
    const auto mark = closed_mark(state, job);
    return mark && started.before(mark->closed);
}

bool is_repeated_epilog(const LockedState& state, const CloseJob& request) {
    if (!has_entry(state.jobs, layout::job_folder(request.job))) return false;
    const auto mark = closed_mark(state, request.job);
    if (mark && mark->job_start && mark->job_start == request.job_start) return true;
    return request.restart_count.value_or(0) <
           lowest_next_restart_count(ended_runs(state, request));
}

std::optional<std::uint32_t> restart_count_of(const LockedState& state, const CloseJob& request,
                                              std::optional<std::uint32_t> by_steps) {
    if (!request.restart_count) return by_steps;
    const std::uint32_t highest = *request.restart_count;
    if (highest == 0) return highest;
    if (by_steps == highest || by_steps == highest - 1) return by_steps;
    if (lowest_next_restart_count(ended_runs(state, request)) == highest) return highest;
    return std::nullopt;
}

}  // namespace highwater
