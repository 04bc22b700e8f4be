// Which cgroups have outlived their jobs, and removing those that can go.
#pragma once

#include "cli/node/live_jobs.hpp"

namespace highwater::cgroups {

// When the job's Epilog hook ran here, if the state folder still has its record.
std::optional<WallTime> recorded_end(const JobCgroups& job);

// What an audit looks at. The defaults are this node.
struct Node {
    std::vector<Hierarchy> hierarchies = mounted_hierarchies();
    cli::ProcessTable processes = cli::ProcessTable();
    Controller controller = ask_squeue;
    std::function<std::optional<WallTime>(const JobCgroups&)> end_of = recorded_end;
};

enum class State { stale, removed, uncertain };

struct Leftover {
    JobCgroups cgroups;
    Contents contents;
    std::vector<std::string> controllers;
    std::vector<cli::Process> survivors;
    State state = State::stale;
    std::string kept_because;  // why it is uncertain, or why cleaning passed it over
};

struct Audit {
    std::vector<Leftover> leftovers;
    std::size_t live_jobs = 0;
    std::optional<std::uint64_t> dying;

    [[nodiscard]] std::size_t count(State state) const;
};

// Looks at the cgroups of `only` those jobs, or if it is empty at all. slurmctld is asked only if
// some cgroup has no slurmstepd, so a healthy node seldom troubles it.
Audit audit(const Node& node, const JobNames& only = {});

// For the Epilog, in which slurmctld still lists the job. Gives its slurmstepd time to tidy up.
Audit audit_ended_job(Node node, const JobNames& names, Milliseconds wait = 5s);

// Removes the stale leftovers that are empty and older than `grace`. It uses nothing but rmdir,
// which the kernel refuses for a cgroup that holds a process.
void clean(Audit& found, const Node& node, Milliseconds grace);

// How long it takes until the leftovers that clean() kept only because their age is unknown are
// surely older than `grace`. It is 0 if there are none.
Milliseconds time_to_watch(const Audit& found, Milliseconds grace);

// Waits that long, audits those jobs again, and cleans those that have stayed as they were.
void watch_and_clean(Audit& found, const Node& node, Milliseconds grace);

}  // namespace highwater::cgroups
