// The cgroups of jobs on this node, whether those jobs are alive or not.
#pragma once

#include "cli/node/hierarchies.hpp"
#include "cli/node/process_table.hpp"

namespace highwater::cgroups {

// A job's folder in one hierarchy.
struct JobFolder {
    Subtree subtree;
    std::string folder;
};

struct Contents {
    std::vector<std::string> folders;  // children before their parents
    std::vector<pid_t> pids;
    std::optional<Bytes> pinned;
    Milliseconds age{};               // since the last change to any of the folders
    std::optional<Error> unreadable;  // then there may be more processes than `pids`
};

struct JobCgroups {
    std::string job;  // its id, or from Slurm 26.05 its SLUID
    std::string node;
    std::vector<JobFolder> places;

    [[nodiscard]] bool has_sluid() const { return job.starts_with('s'); }
    [[nodiscard]] std::vector<std::string> controllers() const;

    // As of now. There are no folders if the cgroups have gone.
    [[nodiscard]] Contents contents() const;
};

// The job that a folder such as "job_4711" is named after.
std::optional<std::string> job_of_folder(std::string_view name);

// In order of node and job.
std::vector<JobCgroups> find_jobs(const std::vector<Hierarchy>& hierarchies,
                                  const cli::ProcessTable& processes);

// The node's removed cgroups that the kernel cannot free yet, mostly for pages still charged.
std::optional<std::uint64_t> count_dying(const std::vector<Hierarchy>& hierarchies,
                                         const cli::ProcessTable& processes);

}  // namespace highwater::cgroups
