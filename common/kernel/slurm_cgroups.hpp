// Finds the cgroups that Slurm made for a step, starting from one of its processes.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/kernel/cgroup.hpp"

namespace highwater {

// A line of /proc/PID/cgroup.
struct Membership {
    std::string controllers;  // for example "cpu,cpuacct"; empty on v2
    std::string path;
};

struct CgroupMount {
    CgroupVersion version = CgroupVersion::v2;
    std::string options;  // on v1 these include the controllers
    std::string root;     // the cgroup shown at the mount point: "/" outside containers
    std::string point;

    // Where a cgroup's path, as /proc/PID/cgroup gives it, is in the file system.
    [[nodiscard]] std::string folder_of(std::string_view path) const;
};

std::vector<Membership> parse_memberships(std::string_view text);
std::vector<CgroupMount> parse_cgroup_mounts(std::string_view mountinfo);

// The hierarchy of a v1 controller, or with an empty name the v2 hierarchy. Null if unmounted.
const CgroupMount* find_mount(const std::vector<CgroupMount>& mounts, std::string_view controller);

// v2 has JOB/step_S/user/task_N, with slurmstepd in JOB/step_S/slurm. v1 has JOB/step_S/task_N.
// JOB is "job_ID", or from Slurm 26.05 a SLUID, so it is known only as the step's parent.
struct SlurmPath {
    std::string job;   // the whole path of the job's cgroup
    std::string step;  // one name, such as "step_0"; empty if the path ends at "job_ID"
    std::string task;  // one name, such as "task_3"; empty if the path ends sooner
};

std::optional<SlurmPath> parse_slurm_path(std::string_view path);

struct StepCgroups {
    std::string step_path;  // as the kernel's log names the step's cgroup
    CgroupPath job;
    CgroupPath tasks;  // all the step's processes, without slurmstepd
};

// Where each slurmstepd of a job is charged. On v1 they have no cgroups of their own.
std::vector<CgroupPath> stepd_cgroups(const CgroupPath& job);

class CgroupFinder {
public:
    explicit CgroupFinder(std::string proc = "/proc");

    // `step` names the step, such as "extern", for a process that is only in the job's cgroup.
    // Nothing is found if the step has no memory cgroup.
    [[nodiscard]] std::optional<StepCgroups> step_of(pid_t pid, std::string_view step) const;

    // The name of the task's memory cgroup below the step's, such as "task_3".
    [[nodiscard]] std::optional<std::string> task_of(pid_t pid) const;

    [[nodiscard]] const std::vector<CgroupMount>& mounts() const { return mounts_; }
    [[nodiscard]] std::vector<Membership> memberships(pid_t pid) const;

private:
    [[nodiscard]] const CgroupMount* memory_mount() const;

    std::string proc_;
    std::vector<CgroupMount> mounts_;
};

}  // namespace highwater
