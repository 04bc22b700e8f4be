// The cgroups of jobs on this node, whether those jobs are alive or not.
#pragma once

#include <set>

#include "cli/node/hierarchies.hpp"
#include "cli/node/process_table.hpp"

namespace highwater::cgroups {

// A job's folder in one hierarchy.
struct HierarchyFolder : JobFolder {
    Hierarchy hierarchy;
};

struct Contents {
    std::vector<std::string> folders;          // children before their parents
    std::set<std::pair<dev_t, ino_t>> inodes;  // which tell a folder from a later one of its name
    std::vector<pid_t> pids;
    std::optional<Bytes> pinned;
    std::optional<Error> unreadable;  // then there may be more processes than `pids`
    bool foreign = false;  // it holds processes of another PID namespace, which we cannot see

    // The job's cgroups are at least this old, and may be much older unless `age_is_exact`.
    Milliseconds age{};
    bool age_is_exact = false;

    // Nothing if all that we know is that they are here now.
    [[nodiscard]] std::optional<Milliseconds> known_age() const {
        return age_is_exact || age >= 1s ? std::optional(age) : std::nullopt;
    }
};

struct JobCgroups {
    std::string job;  // its id, or from Slurm 26.05 its SLUID
    std::string node;
    std::vector<HierarchyFolder> folders;

    [[nodiscard]] bool has_sluid() const { return job.starts_with('s'); }
    [[nodiscard]] std::vector<std::string> controllers() const;

    // As of now. There are no folders if the cgroups have gone.
    [[nodiscard]] Contents contents() const;
};

// In order of node and job.
std::vector<JobCgroups> find_jobs(const std::vector<Hierarchy>& hierarchies,
                                  const cli::ProcessTable& processes);

// Fails if find_jobs would miss jobs because Slurm's cgroups cannot be seen from here.
Result<> check_visible(const std::vector<Hierarchy>& hierarchies,
                       const cli::ProcessTable& processes);

// The node's removed cgroups that the kernel cannot free yet, mostly for pages still charged.
std::optional<std::uint64_t> count_dying(const std::vector<Hierarchy>& hierarchies,
                                         const cli::ProcessTable& processes);

}  // namespace highwater::cgroups
