#include "cli/node/live_jobs.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/site.hpp"

namespace highwater::cgroups {

bool Stepds::serve(const JobCgroups& job, const Contents& contents) const {
    return jobs.contains(job.job) ||
           std::ranges::any_of(contents.pids, [&](pid_t pid) { return pids.contains(pid); });
}

std::optional<std::string> job_in_title(std::string_view title) {
    take_until(title, '[');
    const std::string_view job = title.substr(0, title.find_first_of(".]"));
    return job.empty() ? std::nullopt : std::optional(std::string(job));
}

// A slurmstepd takes its title before it makes any cgroup.
Result<Stepds> find_stepds(const cli::ProcessTable& processes) {
    const auto all = processes.named("slurmstepd");
    if (!all) return fail(all.error());
    Stepds stepds;
    for (const cli::Process& process : *all) {
        if (process.user != 0) continue;  // anybody can give a process that name
        const auto title = processes.read(process.pid, "cmdline");
        if (!title && title.error().code != ENOENT && title.error().code != ESRCH) {
            return fail(title.error());
        }
        stepds.pids.insert(process.pid);
        if (auto job = job_in_title(title.value_or(""))) stepds.jobs.insert(std::move(*job));
    }
    return stepds;
}

Result<JobNames> ask_squeue(const std::string& node, bool by_sluid) {
    // With no --states it lists every job that holds a node: also suspended and completing ones.
    Program squeue{{"squeue", "--all", "--local", "--noheader",
                    "--nodelist=" + (node.empty() ? node_name() : node),
                    by_sluid ? "--format=%s" : "--format=%A"},
                   10s,
                   {"SLURM_CLUSTERS"}};
    // An admin's own defaults, such as SQUEUE_USERS, would hide live jobs.
    for (char** entry = environ; *entry != nullptr; ++entry) {
        std::string_view variable = *entry;
        if (variable.starts_with("SQUEUE_"))
            squeue.environment.emplace_back(take_until(variable, '='));
    }

    const auto lines = output_lines(squeue);
    if (!lines) return fail(lines.error());
    JobNames jobs;
    for (const std::string& line : *lines) {
        const std::string_view job = trim(line);
        if (by_sluid ? !job.starts_with('s') : !parse_number(job)) {
            return fail("squeue printed '" + line + "' in place of a job");
        }
        jobs.emplace(job);
    }
    return jobs;
}

}  // namespace highwater::cgroups
