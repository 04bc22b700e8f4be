// Slurm's cgroup layout: finds a step's cgroups from one of its processes, and every job's on a
// node.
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

// The hierarchy that has the memory controller, if any has. Null if no cgroups are mounted.
const CgroupMount* memory_mount(const std::vector<CgroupMount>& mounts);

// v2 has JOB/step_S/user/task_N, with slurmstepd in JOB/step_S/slurm. v1 has JOB/step_S/task_N.
// JOB is "job_ID", or from Slurm 26.05 a SLUID, so it is known only as the step's parent.
struct SlurmPath {
    std::string job;   // the whole path of the job's cgroup
    std::string step;  // one name, such as "step_0"; empty if the path ends at "job_ID"
    std::string task;  // one name, such as "task_3"; empty if the path ends sooner
};

std::optional<SlurmPath> parse_slurm_path(std::string_view path);

// The step that a process is in, by any hierarchy in its /proc/PID/cgroup.
std::optional<SlurmPath> slurm_path_in(std::string_view memberships);

// Where task/cgroup puts processes that it does not tell apart by task.
constexpr const char* shared_task_cgroup = "task_special";

// From the cgroup of a step's tasks up to the job's.
constexpr std::uint8_t levels_below_job(CgroupVersion version) {
    return version == CgroupVersion::v1 ? 1 : 2;
}

struct StepCgroups {
    std::string step_path;  // as the kernel's log names the step's cgroup
    CgroupPath job;
    CgroupPath tasks;  // all the step's processes, without slurmstepd
};

// Where each slurmstepd of a job is charged. On v1 they have no cgroups of their own.
std::vector<CgroupPath> stepd_cgroups(const CgroupPath& job);

// The names of a cgroup's children, sorted.
std::vector<std::string> child_cgroups(const std::string& folder);

// The job's id or SLUID, if `name` is that of a job's cgroup, such as "job_4711".
std::optional<std::string> job_of_folder(std::string_view name);

// The cgroup that one slurmd fills with jobs.
struct SlurmdFolder {
    std::string path;
    std::string node;  // empty unless Slurm is built for several slurmd on a machine
};

// `init` is /proc/1/cgroup, since in a container Slurm puts its cgroups beside PID 1's.
std::vector<SlurmdFolder> slurmd_folders(const CgroupMount& mount,
                                         const std::vector<Membership>& init);

// A job's cgroup in one hierarchy, whether the job is alive or not.
struct JobFolder {
    std::string job;  // its id, or from Slurm 26.05 its SLUID
    std::string node;
    std::string path;
    std::optional<uid_t> uid;  // on v1, where the parent is uid_UID
    std::string lock;          // the folder that slurmstepd locks while it makes or removes cgroups
};

std::vector<JobFolder> find_job_folders(const CgroupMount& mount,
                                        const std::vector<Membership>& init);

// Fails if Slurm may have cgroups that these mounts do not show, as inside a job's own cgroup
// namespace. To find no job there is no proof that there is none.
Result<> check_slurm_is_visible(const std::vector<CgroupMount>& mounts,
                                const std::vector<Membership>& init);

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
    std::string proc_;
    std::vector<CgroupMount> mounts_;
};

}  // namespace highwater
