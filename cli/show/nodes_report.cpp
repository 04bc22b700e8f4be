#include "cli/show/nodes_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/shell/table.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t most_node_rows = 6;
constexpr std::size_t most_kill_lines = 4;

// The kills of one name at one kind of limit, on any node.
struct Kills {
    std::optional<OomVictim> first;  // missing for those that the kernel's log did not name
    std::uint64_t count = 0;
    std::vector<std::string> nodes;
};

// The first kill is the likeliest cause of the rest, so they come in order of time.
std::vector<Kills> group_kills(const JobRecord& job) {
    std::map<std::pair<std::string, OomScope>, Kills> named;
    Kills unnamed;
    for (const Record& node : job.nodes) {
        for (const OomVictim& victim : node.usage.oom_victims) {
            Kills& kills = named[{victim.name, victim.scope}];
            if (!kills.first || victim.time < kills.first->time) kills.first = victim;
            ++kills.count;
            kills.nodes.push_back(node.job.node);
        }
        const auto rest = rise(node.usage.oom_victims.size(), node.usage.oom_kills.value_or(0));
        unnamed.count += rest;
        if (rest > 0) unnamed.nodes.push_back(node.job.node);
    }
    std::vector<Kills> all;
    all.reserve(named.size() + 1);
    for (auto& [key, kills] : named) all.push_back(std::move(kills));
    std::ranges::stable_sort(all, {}, [](const Kills& kills) { return kills.first->time; });
    if (unnamed.count > 0) all.push_back(std::move(unnamed));
    return all;
}

std::string kills_text(const Kills& kills, WallTime start) {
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

Lines kill_lines(const NodeSpread& spread) {
    const auto groups = group_kills(spread.job);
    Lines lines;
    std::uint64_t left_out = 0;
    for (const Kills& kills : groups) {
        if (groups.size() <= most_kill_lines || lines.size() + 1 < most_kill_lines) {
            lines.push_back(kills_text(kills, spread.start()));
        } else {
            left_out += kills.count;
        }
    }
    if (left_out > 0) lines.push_back(fmt::format("and {} more: see --format=json", left_out));
    return lines;
}

// Of too many nodes, the fullest few and the emptiest.
Lines node_table(const std::vector<Record>& nodes) {
    if (nodes.size() < 2) return {};
    std::vector<Cells> rows{{"NODE", "NEED", "SHARE", "USED"}};
    const auto add = [&](const Record& node) {
        const auto used = share_used(node);
        rows.push_back({node.job.node, size_cell(estimate_of(node.usage)),
                        used ? mem_option_text(*node.job.requested) : "-",
                        used ? fmt::format("{:.0f}%", 100 * *used) : "-"});
    };
    const std::size_t top = nodes.size() > most_node_rows ? most_node_rows - 2 : nodes.size() - 1;
    for (std::size_t index = 0; index < top; ++index) add(nodes[index]);
    if (const auto between = nodes.size() - top - 1; between > 0) {
        rows.push_back({fmt::format("{} more", between)});
    }
    add(nodes.back());
    return aligned(rows, "<>>>");
}

std::string job_line(const JobRecord& job, const StepRecord* step, Charset charset) {
    Lines parts;
    if (const auto& name = job.facts().name) parts.push_back("'" + *name + "'");
    if (const auto& account = job.account) {
        parts.push_back(
            fmt::format("{} after {}", account->state, duration_text(account->elapsed)));
    }
    if (step != nullptr) parts.push_back(step_text(*step, charset));
    return joined(parts, ", ");
}

Lines missing_nodes(const WholeJob& whole) {
    Lines notes;
    if (whole.unrecorded > 0) {
        notes.push_back(fmt::format("no record of {} is here, so the job may have needed more",
                                    counted(whole.unrecorded, "node")));
    }
    const auto idle =
        rise(whole.job.nodes.size() + whole.unrecorded, whole.job.facts().node_count.value_or(1));
    if (idle > 0) {
        notes.push_back(counted(idle, "node") + " ran no step: Slurm sees only what srun starts");
    }
    return notes;
}

}  // namespace

Lines nodes_lines(const WholeJob& whole, const NodeSpread& spread, Charset charset) {
    Lines lines{spread.headline()};
    const auto add = [&](std::string_view label, const Lines& texts) {
        for (const std::string& text : texts) {
            if (!text.empty()) lines.push_back(labelled(std::exchange(label, ""), text));
        }
    };
    add("job", {job_line(whole.job, spread.step, charset)});
    add("killed", kill_lines(spread));
    const Lines details = detail_lines(*spread.fullest, spread.step, charset, spread.start());
    lines.insert(lines.end(), details.begin(), details.end());
    add("nodes", node_table(spread.job.nodes));
    add("imbalance", {spread.imbalance_text()});
    add("missing", missing_nodes(whole));

    for (std::string& line : lines) line = printable(line, charset);
    return lines;
}

}  // namespace highwater::cli
