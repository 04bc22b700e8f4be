#include "cli/cgroups/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::cgroups {
namespace {

std::string summary(const Audit& found) {
    std::vector<std::string> sentences;
    if (const std::size_t stale = found.count(State::stale); stale > 0) {
        sentences.push_back(counted(stale, "ended job") + " left cgroups behind.");
    }
    if (const std::size_t removed = found.count(State::removed); removed > 0) {
        sentences.push_back("Removed the cgroups of " + counted(removed, "ended job") + ".");
    }
    if (const std::size_t uncertain = found.count(State::uncertain); uncertain > 0) {
        sentences.push_back("Cannot tell whether " + counted(uncertain, "job") + " ended.");
    }
    return sentences.empty() ? "No ended job left a cgroup behind." : joined(sentences, " ");
}

std::string survivors_text(const std::vector<cli::Process>& survivors) {
    constexpr std::size_t most_named = 5;
    std::vector<std::string> names;
    for (std::size_t at = 0; at < std::min(survivors.size(), most_named); ++at) {
        names.push_back(fmt::format("{} (pid {})", survivors[at].name, survivors[at].pid));
    }
    if (survivors.size() > most_named)
        names.push_back(fmt::format("{} more", survivors.size() - most_named));
    return joined(names, ", ");
}

std::string age_text(const Contents& contents) {
    if (!contents.known_age()) return "?";
    return (contents.age_is_exact ? "" : ">") + duration_text(contents.age);
}

std::string table_text(const std::vector<Leftover>& leftovers, Charset charset) {
    std::vector<cli::Cells> rows{{"JOB", "NODE", "STATE", "AGE", "PROCS", "PINNED", "CONTROLLERS"}};
    for (const Leftover& each : leftovers) {
        const Contents& contents = each.contents;
        rows.push_back({each.cgroups.job,
                        each.cgroups.node.empty() ? "-" : printable(each.cgroups.node, charset),
                        std::string(state_text(each.state)), age_text(contents),
                        contents.unreadable ? "?" : std::to_string(contents.pids.size()),
                        cli::size_cell(contents.pinned),
                        printable(joined(each.controllers, ","), charset)});
    }
    const auto lines = cli::aligned(rows, "<<<>>><");
    std::string text = lines.front() + "\n";
    for (std::size_t at = 0; at < leftovers.size(); ++at) {
        const Leftover& each = leftovers[at];
        text += lines[at + 1] + "\n";
        if (!each.survivors.empty())
            text += "  running: " + printable(survivors_text(each.survivors), charset) + "\n";
        if (!each.kept_because.empty())
            text += "  kept: " + printable(each.kept_because, charset) + "\n";
    }
    return text;
}

}  // namespace

std::string_view state_text(State state) {
    if (state == State::stale) return "stale";
    return state == State::removed ? "removed" : "uncertain";
}

std::string report_text(const Audit& found, const cli::Terminal& terminal) {
    const bool sound = found.count(State::removed) == found.leftovers.size();
    std::string text =
        terminal.styled(summary(found), sound ? cli::Style::good : cli::Style::bad) + "\n";
    if (!found.leftovers.empty())
        text += "\n" + table_text(found.leftovers, terminal.charset) + "\n";

    text += fmt::format("The node has cgroups for {}", counted(found.live_jobs, "live job"));
    text += found.dying ? fmt::format(", and {}.\n", counted(*found.dying, "dying cgroup")) : ".\n";

    const auto any = [&](auto holds) {
        return std::ranges::any_of(found.leftovers, [&](const Leftover& each) {
            return each.state == State::stale && holds(each);
        });
    };
    if (any([](const Leftover& each) {
            return each.contents.pids.empty() && each.kept_because.empty();
        })) {
        text += "'highwater cgroups --clean' removes the empty ones.\n";
    }
    if (any([](const Leftover& each) { return !each.contents.pids.empty(); })) {
        text += "Highwater kills nothing: end the surviving processes yourself, then clean.\n";
    }
    constexpr std::uint64_t many_dying = 1000;
    if (found.dying >= many_dying) {
        text +=
            "Dying cgroups last while pages are charged to them: delete what old jobs left in "
            "/dev/shm, and drop the page cache.\n";
    }
    return text;
}

}  // namespace highwater::cgroups
