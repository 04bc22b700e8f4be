#include "common/gpu/owners.hpp"

#include <fmt/core.h>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {
namespace {

Owner owner_by_descent(pid_t pid, const GpuWatch& watch, const std::string& proc) {
    const std::string title = fmt::format("slurmstepd: [{}.", watch.job_id);
    constexpr int deepest = 4096;  // ids that are reused meanwhile could form a loop
    for (int depth = 0; pid > 1 && depth < deepest; ++depth) {
        if (pid == watch.ancestor) return Owner::step;
        const std::string folder = fmt::format("{}/{}", proc, pid);
        const std::string text = text_of(folder + "/status");
        const auto parent = Counters(text).number("PPid");
        if (!parent) return Owner::unknown;
        if (text.starts_with("Name:\tslurmstepd\n") &&
            text.find("\nUid:\t0\t") != std::string::npos) {
            return text_of(folder + "/cmdline").starts_with(title) ? Owner::job : Owner::stranger;
        }
        pid = static_cast<pid_t>(*parent);
    }
    return pid == watch.ancestor ? Owner::step : Owner::stranger;
}

}  // namespace

Owner owner_of(pid_t pid, const GpuWatch& watch, const std::string& proc) {
    if (watch.job_cgroup.empty()) return owner_by_descent(pid, watch, proc);

    const std::string memberships = text_of(fmt::format("{}/{}/cgroup", proc, pid));
    if (memberships.empty()) return Owner::unknown;
    const auto path = slurm_path_in(memberships);
    if (!path || path->job != watch.job_cgroup) return Owner::stranger;

    // The extern step, which adopts ssh sessions, is told of no GPUs and so watches none.
    const bool adopted = path->step == "step_extern" && (watch.step_cgroup == "step_batch" ||
                                                         watch.step_cgroup == "step_interactive");
    return path->step == watch.step_cgroup || adopted ? Owner::step : Owner::job;
}

bool is_in_first_pid_namespace() {
    constexpr ino_t first = 0xEFFFFFFC;  // PROC_PID_INIT_INO
    struct stat status {};
    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == first;
}

}  // namespace highwater
