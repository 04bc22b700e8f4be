#include "cli/show/kills.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/shell/table.hpp"
#include "common/render/format.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t most_kill_lines = 4;

// The kills of one name at one kind of limit, on any node.
struct Victims {
    std::optional<OomVictim> first;  // missing for those that the kernel's log did not name
    std::uint64_t count = 0;
    std::vector<std::string> nodes;
};

// The first kill is the likeliest cause of the rest, so they come in order of time.
std::vector<Victims> group_kills(const std::vector<Record>& nodes) {
    std::map<std::pair<std::string, OomScope>, Victims> named;
    Victims unnamed;
    for (const Record& node : nodes) {
        for (const OomVictim& victim : node.usage.oom_victims) {
            Victims& kills = named[{victim.name, victim.scope}];
            if (!kills.first || victim.time < kills.first->time) kills.first = victim;
            ++kills.count;
            kills.nodes.push_back(node.job.node);
        }
        const auto rest = rise(node.usage.oom_victims.size(), node.usage.oom_kills.value_or(0));
        unnamed.count += rest;
        if (rest > 0) unnamed.nodes.push_back(node.job.node);
    }
    std::vector<Victims> all;
    all.reserve(named.size() + 1);
    for (auto& [key, kills] : named) all.push_back(std::move(kills));
    std::ranges::stable_sort(all, {}, [](const Victims& kills) {
        return std::pair(kills.first->time, kills.first->log_sequence);
    });
    if (unnamed.count > 0) all.push_back(std::move(unnamed));
    return all;
}

std::string victims_text(const Victims& kills, WallTime start) {
    const std::string nodes = clipped(fold_ranges(kills.nodes), 40);
    if (!kills.first) {
        return fmt::format("{} on {} that the kernel's log does not name", kills.count, nodes);
    }
    const OomVictim& first = *kills.first;
    std::string_view cause = "because the node itself was out of memory";
    if (first.scope == OomScope::step) cause = "at the step's limit";
    if (first.scope == OomScope::job) cause = "at the job's limit";
    return fmt::format(
        "'{}' {} on {} {}, {}after {}", first.name,
        kills.count > 1 ? counted(kills.count, "time") : fmt::format("(pid {})", first.pid), nodes,
        cause, kills.count > 1 ? "first " : "", duration_text(std::max(first.time - start, 0ms)));
}

}  // namespace

Lines kill_lines(const std::vector<Record>& nodes, WallTime start) {
    const auto groups = group_kills(nodes);
    Lines lines;
    std::uint64_t left_out = 0;
    for (const Victims& kills : groups) {
        if (groups.size() <= most_kill_lines || lines.size() + 1 < most_kill_lines) {
            lines.push_back(victims_text(kills, start));
        } else {
            left_out += kills.count;
        }
    }
    if (left_out > 0) lines.push_back(fmt::format("and {} more: see --format=json", left_out));
    return lines;
}

std::string killed_at_text(const Kills& kills) {
    if (kills.at_job_limit) return "at the job's limit, so its true need is higher";
    if (kills.at_step_limit) return "at a step's limit, so its true need is higher";
    return kills.node_ran_out ? "because the node itself was out of memory" : "";
}

}  // namespace highwater::cli
