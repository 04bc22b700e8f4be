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

bool is_numbered(Text name, Text prefix) {
    return name.starts_with(prefix) && name.size() > prefix.size() &&
           name.find_first_not_of("0123456789", prefix.size()) == Text::npos;
}

std::vector<std::string> parents_of_jobs(const Subtree& subtree) {
    if (subtree.hierarchy.version == CgroupVersion::v2) return {subtree.folder};
    std::vector<std::string> parents;
    for (const std::string& name : children_of(subtree.folder)) {
        if (is_numbered(name, "uid_")) parents.push_back(subtree.folder + "/" + name);
    }
    return parents;
}

// Parents come before their children.
std::vector<std::string> folders_from(const std::string& top) {
    std::vector<std::string> folders{top};
    for (std::size_t at = 0; at < folders.size(); ++at) {
        for (const std::string& name : children_of(folders[at])) {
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

// A SLUID is "s" and 13 digits of Crockford's base 32.
std::optional<std::string> job_of_folder(Text name) {
    if (is_numbered(name, "job_")) return std::string(name.substr(4));
    const bool sluid = name.size() == 14 && name.starts_with('s') &&
                       name.find_first_not_of("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 1) == Text::npos;
    return sluid ? std::optional(std::string(name)) : std::nullopt;
}

std::vector<std::string> JobCgroups::controllers() const {
    std::vector<std::string> names;
    for (const JobFolder& place : places) {
        const auto& own = place.subtree.hierarchy.controllers;
        const std::string enabled = text_of(place.folder + "/cgroup.controllers");
        const auto listed = split(trim(enabled), ' ');
        names.insert(names.end(), listed.begin(), listed.end());
        if (listed.empty()) names.insert(names.end(), own.begin(), own.end());
    }
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
}

Contents JobCgroups::contents() const {
    Contents found;
    WallTime changed;
    std::string pids;
    for (const JobFolder& place : places) {
        for (const std::string& folder : folders_from(place.folder)) {
            struct stat facts {};
            if (lstat(folder.c_str(), &facts) != 0 && errno == ENOENT) continue;
            changed = std::max(changed, WallTime(std::chrono::seconds(facts.st_mtim.tv_sec) +
                                                 Milliseconds(facts.st_mtim.tv_nsec / 1'000'000)));
            found.folders.push_back(folder);
            const auto members = read_file(folder + "/cgroup.procs");
            pids += members.value_or("") + "\n";
            if (!members && !is_routine(members.error())) found.unreadable = members.error();
        }
        const bool v1 = place.subtree.hierarchy.version == CgroupVersion::v1;
        const auto charged = parse_number(
            text_of(place.folder + (v1 ? "/memory.usage_in_bytes" : "/memory.current")));
        if (charged) found.pinned = found.pinned.value_or(Bytes{}) + Bytes{*charged};
    }
    std::ranges::reverse(found.folders);
    found.pids = parse_pids(pids);
    found.age = std::max(wall_now() - changed, 0ms);
    return found;
}

std::vector<JobCgroups> find_jobs(const std::vector<Hierarchy>& hierarchies,
                                  const cli::ProcessTable& processes) {
    const std::string init = text_of(processes.path(1, "cgroup"));
    std::map<std::tuple<std::string, std::size_t, std::string>, std::vector<JobFolder>> places;
    for (const Hierarchy& hierarchy : hierarchies) {
        for (const Subtree& subtree : find_subtrees(hierarchy, init)) {
            for (const std::string& parent : parents_of_jobs(subtree)) {
                for (const std::string& name : children_of(parent)) {
                    const auto job = job_of_folder(name);
                    if (!job) continue;
                    places[{subtree.node, job->size(), *job}].push_back(
                        {subtree, fmt::format("{}/{}", parent, name)});
                }
            }
        }
    }
    std::vector<JobCgroups> jobs;
    jobs.reserve(places.size());
    for (auto& [key, own] : places)
        jobs.push_back({std::get<2>(key), std::get<0>(key), std::move(own)});
    return jobs;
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
