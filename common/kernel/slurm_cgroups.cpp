#include "common/kernel/slurm_cgroups.hpp"

#include <dirent.h>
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

bool is_within(std::string_view path, std::string_view folder) {
    return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

std::optional<std::uint32_t> number_after(std::string_view prefix, std::string_view name) {
    if (!name.starts_with(prefix)) return std::nullopt;
    return parse_number<std::uint32_t>(name.substr(prefix.size()));
}

// PID 1's cgroup as a path below the mount point, or nothing if the mount does not reach it. The
// kernel gives both paths from the root of our cgroup namespace, with ".." for what is above that.
std::optional<std::string> init_below(const CgroupMount& mount,
                                      const std::vector<Membership>& init) {
    const auto line = std::ranges::find_if(init, [&](const Membership& each) {
        std::string_view controllers = each.controllers;
        if (mount.version == CgroupVersion::v2) return controllers.empty();
        return lists(mount.options, take_until(controllers, ','));
    });
    if (line == init.end()) return "";
    const std::string root = mount.root == "/" ? "" : mount.root;
    if (is_within(line->path, root)) {
        std::string below = line->path.substr(root.size());
        return is_within(below, "/..") ? std::nullopt : std::optional(below);
    }
    // A mount from before the namespace was made shows PID 1, though we cannot tell where.
    return is_within(root, "/..") ? std::optional("") : std::nullopt;
}

constexpr std::string_view stepd_scope = "slurmstepd.scope";

// Looks in `top`, in its children, and further down only through slices. Below any other scope or
// service lies a container, which has a Slurm of its own.
std::vector<SlurmdFolder> scopes_below(const std::string& top) {
    std::vector<SlurmdFolder> found;
    for (std::vector<std::string> slices{top}; !slices.empty();) {
        const std::string slice = slices.back();
        slices.pop_back();
        for (const std::string& name : child_cgroups(slice)) {
            const std::string path = fmt::format("{}/{}", slice, name);
            if (name == stepd_scope) {
                found.push_back({path, ""});
            } else if (name.ends_with(fmt::format("_{}", stepd_scope))) {
                found.push_back({path, name.substr(0, name.rfind('_'))});
            } else if (name.ends_with(".slice") ? name != "user.slice"
                                                : slice == top && !name.ends_with(".scope") &&
                                                      !name.ends_with(".service")) {
                slices.push_back(path);
            }
        }
    }
    return found;
}

}  // namespace

// v1 has slurm or slurm_NODE at the top of each hierarchy. v2 has SLICE/[NODE_]slurmstepd.scope in
// the parent of PID 1's cgroup (_set_int_cg_ns in cgroup_v2.c), or in Slurm 22.05 at the top.
std::vector<SlurmdFolder> slurmd_folders(const CgroupMount& mount,
                                         const std::vector<Membership>& init) {
    std::vector<SlurmdFolder> found;
    if (mount.version == CgroupVersion::v1) {
        for (const std::string& name : child_cgroups(mount.point)) {
            std::string_view node = name;
            if (take_until(node, '_') == "slurm")
                found.push_back({mount.point + "/" + name, std::string(node)});
        }
        return found;
    }
    // A slurmd that is PID 1 has since moved itself into the scope, and then that is the one.
    const std::string path = init_below(mount, init).value_or("");
    found = scopes_below(mount.point + path.substr(0, path.rfind('/', path.find(stepd_scope))));
    return found.empty() ? scopes_below(mount.point + "/system.slice") : found;
}

std::string CgroupMount::folder_of(std::string_view path) const {
    if (root != "/" && is_within(path, root)) path.remove_prefix(root.size());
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
        // A later mount hides an earlier one in the same place.
        const std::string point = mount_path(place[4]);
        std::erase_if(mounts, [&](const CgroupMount& mount) { return mount.point == point; });
        mounts.push_back({kind[0] == "cgroup2" ? CgroupVersion::v2 : CgroupVersion::v1,
                          std::string(kind[2]), mount_path(place[3]), point});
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

std::optional<SlurmPath> slurm_path_in(std::string_view memberships) {
    std::optional<SlurmPath> found;
    for (const Membership& membership : parse_memberships(memberships)) {
        auto path = parse_slurm_path(membership.path);
        if (path && (!found || found->step.empty())) found = std::move(path);
    }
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

std::vector<std::string> child_cgroups(const std::string& folder) {
    std::vector<std::string> names;
    DIR* stream = opendir(folder.c_str());
    if (stream == nullptr) return names;
    while (const dirent* entry = readdir(stream)) {
        const std::string_view name = static_cast<const char*>(entry->d_name);
        if (entry->d_type == DT_DIR && name != "." && name != "..") names.emplace_back(name);
    }
    closedir(stream);
    std::ranges::sort(names);
    return names;
}

// A SLUID is "s" and 13 digits of Crockford's base 32.
std::optional<std::string> job_of_folder(std::string_view name) {
    if (const auto id = number_after("job_", name)) return std::to_string(*id);
    const bool sluid =
        name.size() == 14 && name.starts_with('s') &&
        name.find_first_not_of("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 1) == std::string_view::npos;
    return sluid ? std::optional(std::string(name)) : std::nullopt;
}

std::vector<JobFolder> find_job_folders(const CgroupMount& mount,
                                        const std::vector<Membership>& init) {
    std::vector<JobFolder> found;
    for (const SlurmdFolder& slurmd : slurmd_folders(mount, init)) {
        const auto add_jobs = [&](const std::string& parent, std::optional<uid_t> uid,
                                  const std::string& lock) {
            for (const std::string& name : child_cgroups(parent)) {
                const auto job = job_of_folder(name);
                if (job)
                    found.push_back(
                        {*job, slurmd.node, fmt::format("{}/{}", parent, name), uid, lock});
            }
        };
        if (mount.version == CgroupVersion::v2) {
            add_jobs(slurmd.path, std::nullopt, slurmd.path);
            continue;
        }
        for (const std::string& name : child_cgroups(slurmd.path)) {
            const auto uid = number_after("uid_", name);
            if (uid) add_jobs(fmt::format("{}/{}", slurmd.path, name), uid, mount.point);
        }
    }
    return found;
}

Result<> check_slurm_is_visible(const std::vector<CgroupMount>& mounts,
                                const std::vector<Membership>& init) {
    const auto in_a_cgroup = [](const Membership& each) { return each.path != "/"; };
    bool hidden = mounts.empty() && std::ranges::any_of(init, in_a_cgroup);
    for (const CgroupMount& mount : mounts) {
        if (!slurmd_folders(mount, init).empty()) return {};
        hidden = hidden || !init_below(mount, init);
    }
    if (!hidden) return {};
    return fail(
        "the cgroups mounted here do not include Slurm's; run this in slurmd's own mount and "
        "cgroup namespaces");
}

CgroupFinder::CgroupFinder(std::string proc)
    : proc_(std::move(proc)), mounts_(parse_cgroup_mounts(text_of(proc_ + "/self/mountinfo"))) {}

std::vector<Membership> CgroupFinder::memberships(pid_t pid) const {
    return parse_memberships(text_of(fmt::format("{}/{}/cgroup", proc_, pid)));
}

// A hybrid system mounts both versions, and the memory controller is then on v1.
const CgroupMount* memory_mount(const std::vector<CgroupMount>& mounts) {
    const CgroupMount* mount = find_mount(mounts, "memory");
    return mount != nullptr ? mount : find_mount(mounts, "");
}

std::optional<StepCgroups> CgroupFinder::step_of(pid_t pid, std::string_view step) const {
    const CgroupMount* memory = memory_mount(mounts_);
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
