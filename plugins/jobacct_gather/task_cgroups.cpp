#include "plugins/jobacct_gather/task_cgroups.hpp"

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "plugins/site_policy.hpp"

namespace highwater {
namespace {

// Under CgroupPlugin=disabled, asking Slurm for a cgroup is fatal.
bool slurm_uses_cgroups() {
    return cgroup_setting("CgroupPlugin").value_or("disabled") != "disabled";
}

// Asking for a missing controller would put an error on every job's stderr.
bool node_has(slurm::Controller controller) {
    static const CgroupFinder finder;
    const bool memory = controller == slurm::memory_controller;
    if (find_mount(finder.mounts(), memory ? "memory" : "cpuacct") != nullptr) return true;
    const CgroupMount* unified = find_mount(finder.mounts(), "");
    if (unified == nullptr) return false;

    const std::string listed = text_of(unified->point + "/cgroup.controllers");
    return fmt::format(" {} ", trim(listed)).find(memory ? " memory " : " cpu ") !=
           std::string::npos;
}

bool initialize(slurm::Controller controller) {
    return node_has(controller) && slurm::cgroup_g_initialize(controller) == SLURM_SUCCESS;
}

bool was_moved_to_task_special(pid_t pid) {
    const auto cgroups = read_file(fmt::format("/proc/{}/cgroup", pid));
    return cgroups && cgroups->ends_with(fmt::format("/{}\n", shared_task_cgroup));
}

}  // namespace

bool TaskCgroups::prepare() {
    if (!slurm_uses_cgroups() || !initialize(slurm::memory_controller)) return false;
    initialize(slurm::cpu_controller);
    return true;
}

void TaskCgroups::create(void* step) {
    if (!slurm_uses_cgroups()) return;
    for (const auto controller : {slurm::memory_controller, slurm::cpu_controller}) {
        if (!initialize(controller) ||
            slurm::cgroup_g_step_create(controller, step) != SLURM_SUCCESS) {
            return;
        }
        controllers_.push_back(controller);
    }
}

void TaskCgroups::place(const Placement& task, void* step) const {
    for (const auto controller : controllers_) {
        slurm::cgroup_g_task_addto(controller, step, task.pid, task.number);
    }
}

void TaskCgroups::add(pid_t pid, const slurm::TaskId& id, bool adopted) {
    if (!std::exchange(created_, true)) create(id.step);

    // From Slurm 25.05 the extern step starts without a process. To a cgroup, pid 0 means us.
    if (pid == 0 || controllers_.empty()) return;

    // task/cgroup places each task again after us, so we use the number that it will use. Up to
    // Slurm 24.11.2, ConstrainCores alone makes it put every task in one cgroup, which is undone.
    const bool by_id = slurm::task_cgroups_have_global_ids;
    if (!adopted && count_ > 0 && was_moved_to_task_special(previous_.pid))
        place(previous_, id.step);
    previous_ = {pid, by_id ? id.task : count_};
    if (adopted && !by_id) previous_.number = 0;
    place(previous_, id.step);
    ++count_;
}

TaskCgroups::~TaskCgroups() {
    for (const auto controller : controllers_) slurm::cgroup_g_step_destroy(controller);
}

}  // namespace highwater
