#include "cli/node/job_cgroups.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/proc.hpp"

namespace highwater::cgroups {
namespace {

using Text = std::string_view;

std::vector<Membership> init_cgroups(const cli::ProcessTable& processes) {
    return parse_memberships(text_of(processes.path(1, "cgroup")));
}

// Parents come before their children.
std::vector<std::string> folders_from(const std::string& top) {
    std::vector<std::string> folders{top};
    for (std::size_t at = 0; at < folders.size(); ++at) {
        for (const std::string& name : child_cgroups(folders[at])) {
            folders.push_back(fmt::format("{}/{}", folders[at], name));
        }
    }
    return folders;
}

// A cgroup can vanish at any moment, and a threaded one leaves its processes to its parent.
bool is_routine(const Error& error) {
    return error.code == ENOENT || error.code == ENODEV || error.code == EOPNOTSUPP;
}

}  // namespace

std::vector<std::string> JobCgroups::controllers() const {
    std::vector<std::string> names;
    for (const HierarchyFolder& folder : folders) {
        const auto& own = folder.hierarchy.controllers;
        const std::string enabled = text_of(folder.path + "/cgroup.controllers");
        const auto listed = split(trim(enabled), ' ');
        names.insert(names.end(), listed.begin(), listed.end());
        if (listed.empty()) names.insert(names.end(), own.begin(), own.end());
    }
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
}

// The kernel does not record when a cgroup was made. It stamps the inode when somebody looks the
// cgroup up, and again whenever that inode has dropped out of the cache. So a stamp proves only
// that the cgroup existed then, and the oldest proves most. Times are kept for good once an
// attribute has been set, as by Slurm's chown, which shows in a ctime that differs from the mtime.
Contents JobCgroups::contents() const {
    Contents found;
    const WallTime now = wall_now();
    WallTime first_seen = now;
    std::optional<WallTime> last_changed;
    std::string pids;
    for (const HierarchyFolder& top : folders) {
        for (const std::string& folder : folders_from(top.path)) {
            struct stat facts {};
            if (lstat(folder.c_str(), &facts) == 0) {
                found.inodes.emplace(facts.st_dev, facts.st_ino);
                first_seen = std::min(first_seen, modified_at(facts));
                if (facts.st_mtime != facts.st_ctime ||
                    facts.st_mtim.tv_nsec != facts.st_ctim.tv_nsec) {
                    keep_larger(last_changed, std::optional(modified_at(facts)));
                }
            } else if (errno == ENOENT) {
                continue;
            }
            found.folders.push_back(folder);
            const auto members = read_file(folder + "/cgroup.procs");
            pids += "\n" + members.value_or("");
            if (!members && !is_routine(members.error())) found.unreadable = members.error();
        }
        const bool v1 = top.hierarchy.version == CgroupVersion::v1;
        const auto charged =
            parse_number(text_of(top.path + (v1 ? "/memory.usage_in_bytes" : "/memory.current")));
        if (charged) found.pinned = found.pinned.value_or(Bytes{}) + Bytes{*charged};
    }
    std::ranges::reverse(found.folders);
    found.pids = parse_pids(pids);
    found.foreign =
        pids.find("\n0\n") != std::string::npos;  // how cgroup.procs lists such a process
    if (found.foreign) found.unreadable = Error{"it holds processes of another PID namespace"};
    found.age = std::max(now - last_changed.value_or(first_seen), 0ms);
    found.age_is_exact = last_changed.has_value();
    return found;
}

std::vector<JobCgroups> find_jobs(const std::vector<Hierarchy>& hierarchies,
                                  const cli::ProcessTable& processes) {
    const auto init = init_cgroups(processes);
    // With its length before it, job 9 sorts before job 10.
    std::map<std::tuple<std::string, std::size_t, std::string>, std::vector<HierarchyFolder>>
        by_job;
    for (const Hierarchy& hierarchy : hierarchies) {
        for (const JobFolder& folder : find_job_folders(hierarchy.mount(), init)) {
            by_job[{folder.node, folder.job.size(), folder.job}].push_back({folder, hierarchy});
        }
    }
    std::vector<JobCgroups> jobs;
    jobs.reserve(by_job.size());
    for (const auto& [key, own] : by_job) jobs.push_back({own[0].job, own[0].node, own});
    return jobs;
}

Result<> check_visible(const std::vector<Hierarchy>& hierarchies,
                       const cli::ProcessTable& processes) {
    std::vector<CgroupMount> mounts(hierarchies.size());
    std::ranges::transform(hierarchies, mounts.begin(), &Hierarchy::mount);
    return check_slurm_is_visible(mounts, init_cgroups(processes));
}

std::optional<std::uint64_t> count_dying(const std::vector<Hierarchy>& hierarchies,
                                         const cli::ProcessTable& processes) {
    // v1 has no such counter, but the kernel's count of memory cgroups includes the dying ones.
    const auto memory =
        std::ranges::find_if(hierarchies, [](const Hierarchy& each) { return each.has("memory"); });
    if (memory != hierarchies.end()) {
        const std::string table = text_of(processes.root() + "/cgroups");
        for (const Text line : split(table, '\n')) {
            const auto cells = split(line, '\t');
            const auto count =
                cells.size() > 2 && cells[0] == "memory" ? parse_number(cells[2]) : std::nullopt;
            if (count) return rise(folders_from(memory->point).size(), *count);
        }
        return std::nullopt;
    }
    const auto unified = std::ranges::find(hierarchies, CgroupVersion::v2, &Hierarchy::version);
    if (unified == hierarchies.end()) return std::nullopt;
    return Counters(text_of(unified->point + "/cgroup.stat")).number("nr_dying_descendants");
}

}  // namespace highwater::cgroups
