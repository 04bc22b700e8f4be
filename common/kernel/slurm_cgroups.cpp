#include "common/kernel/slurm_cgroups.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"

namespace highwater {
namespace {

bool lists(std::string_view list, std::string_view item) {
    const auto items = split(list, ',');
    return std::ranges::find(items, item) != items.end();
}

// mountinfo writes a space in a path as \040.
std::string mount_path(std::string_view text) { return unescape(text, "\\", 8); }

}  // namespace

std::string CgroupMount::folder_of(std::string_view path) const {
    if (root != "/" && path.starts_with(root)) path.remove_prefix(root.size());
    return point + std::string(path);
}

std::vector<Membership> parse_memberships(std::string_view text) {
    std::vector<Membership> memberships;
    for (auto line : split(text, '\n')) {
        take_until(line, ':');
        const auto controllers = take_until(line, ':');
        if (line.starts_with('/'))
            memberships.push_back({std::string(controllers), std::string(line)});
    }
    return memberships;
}

std::vector<CgroupMount> parse_cgroup_mounts(std::string_view mountinfo) {
    std::vector<CgroupMount> mounts;
    for (const auto line : split(mountinfo, '\n')) {
        const auto dash = line.find(" - cgroup");
        if (dash == std::string_view::npos) continue;
        const auto place = split(line.substr(0, dash), ' ');
        const auto kind = split(line.substr(dash + 3), ' ');
        if (place.size() < 5 || kind.size() < 3) continue;
        mounts.push_back({kind[0] == "cgroup2" ? CgroupVersion::v2 : CgroupVersion::v1,
                          std::string(kind[2]), mount_path(place[3]), mount_path(place[4])});
    }
    return mounts;
}

const CgroupMount* find_mount(const std::vector<CgroupMount>& mounts, std::string_view controller) {
    const auto found = std::ranges::find_if(mounts, [&](const CgroupMount& mount) {
        return mount.version == CgroupVersion::v2 ? controller.empty()
                                                  : lists(mount.options, controller);
    });
    return found == mounts.end() ? nullptr : &*found;
}

std::optional<SlurmPath> parse_slurm_path(std::string_view path) {
    SlurmPath found;
    std::string_view last;
    for (const auto name : split(path, '/')) {
        if (name == "..") return std::nullopt;  // outside our cgroup namespace
        if (!found.step.empty()) {
            if (found.task.empty() && name.starts_with("task_")) found.task = name;
        } else if (name.starts_with("step_") && !found.job.empty()) {
            found.step = name;
        } else {
            found.job.append("/").append(name);
            last = name;
        }
    }
    if (found.step.empty() && !last.starts_with("job_")) return std::nullopt;
    return found;
}

std::vector<CgroupPath> stepd_cgroups(const CgroupPath& job) {
    std::vector<CgroupPath> found;
    if (job.version == CgroupVersion::v1) return found;
    for (const auto& name : names_in(job.memory)) {
        if (name.starts_with("step_")) found.push_back(job.child(name).child("slurm"));
    }
    return found;
}

CgroupFinder::CgroupFinder(std::string proc)
    : proc_(std::move(proc)), mounts_(parse_cgroup_mounts(text_of(proc_ + "/self/mountinfo"))) {}

std::vector<Membership> CgroupFinder::memberships(pid_t pid) const {
    return parse_memberships(text_of(fmt::format("{}/{}/cgroup", proc_, pid)));
}

// A hybrid system mounts both versions, and the memory controller is then on v1.
const CgroupMount* CgroupFinder::memory_mount() const {
    const CgroupMount* mount = find_mount(mounts_, "memory");
    return mount != nullptr ? mount : find_mount(mounts_, "");
}

std::optional<StepCgroups> CgroupFinder::step_of(pid_t pid, std::string_view step) const {
    const CgroupMount* memory = memory_mount();
    if (memory == nullptr) return std::nullopt;
    const bool v1 = memory->version == CgroupVersion::v1;
    const CgroupMount* cpu = v1 ? find_mount(mounts_, "cpuacct") : memory;

    // Slurm uses the same path in every v1 hierarchy, so any of them shows the way.
    for (const Membership& membership : memberships(pid)) {
        auto path = parse_slurm_path(membership.path);
        if (!path) continue;
        if (path->step.empty()) path->step = fmt::format("step_{}", step);

        const CgroupPath job{memory->version, memory->folder_of(path->job),
                             (cpu != nullptr ? cpu : memory)->folder_of(path->job)};
        const CgroupPath tasks = v1 ? job.child(path->step) : job.child(path->step).child("user");
        if (exists(tasks.memory + "/memory.stat")) {
            return StepCgroups{path->job + "/" + path->step, job, tasks};
        }
    }
    return std::nullopt;
}

std::optional<std::string> CgroupFinder::task_of(pid_t pid) const {
    const bool v1 = find_mount(mounts_, "memory") != nullptr;
    for (const Membership& membership : memberships(pid)) {
        if (v1 ? !lists(membership.controllers, "memory") : !membership.controllers.empty())
            continue;
        const auto path = parse_slurm_path(membership.path);
        if (path && !path->task.empty()) return path->task;
    }
    return std::nullopt;
}

}  // namespace highwater
