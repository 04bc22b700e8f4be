#include "cli/waste/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/shell/calendar.hpp"
#include "cli/waste/table.hpp"
#include "common/render/advice_text.hpp"

namespace highwater::waste {
namespace {

std::string jobs_text(std::uint64_t count) {
    return count_text(count) + (count == 1 ? " job" : " jobs");
}

// For example "12.0 of 100 CPU-hours were idle (12%)".
std::string idle_hours_text(const DeviceHours& hours, std::string_view unit) {
    std::string unknown = fmt::format("{} {} have no figures", amount_text(hours.unmeasured), unit);
    if (!hours.known()) return unknown;
    return fmt::format("{} of {} {} were idle ({}){}", amount_text(hours.idle()),
                       amount_text(hours.measured), unit,
                       percent_text(hours.idle(), hours.measured),
                       hours.unmeasured > 0 ? "; another " + unknown : "");
}

}  // namespace

std::string count_text(std::uint64_t count) {
    if (count < 1000) return std::to_string(count);
    return fmt::format("{},{:03}", count_text(count / 1000), count % 1000);
}

std::string amount_text(double amount) {
    if (amount <= 0) return "0";
    if (amount < 0.005) return "<0.01";
    if (amount < 99.95) return fmt::format("{:.{}f}", amount, amount < 9.995 ? 2 : 1);
    return count_text(static_cast<std::uint64_t>(std::llround(amount)));
}

std::string percent_text(double part, double whole) {
    if (whole <= 0) return "-";
    const double percent = 100 * part / whole;
    if (percent > 0 && percent < 1) return "<1%";
    return percent > 99 && part < whole ? ">99%" : fmt::format("{:.0f}%", percent);
}

std::string_view unit_of(Resource resource) {
    if (resource == Resource::memory) return "GiB-hours";
    return resource == Resource::cpu ? "CPU-hours" : "GPU-hours";
}

std::string headline(const Summary& summary) {
    const Waste& total = summary.total;
    if (total.jobs == 0) return "no job that you may see matches";
    if (total.requested <= 0) return jobs_text(total.jobs) + " left nothing to add up";
    return fmt::format("{} wasted {} of the {} GiB-hours requested ({})",
                       jobs_text(total.measured_jobs), amount_text(total.wasted()),
                       amount_text(total.requested), percent_text(total.wasted(), total.requested));
}

std::string period_text(const Period& period) {
    return fmt::format("jobs that ended from {} to {}", cli::time_text(period.from, "%F %R"),
                       cli::time_text(period.to, "%F %R %Z"));
}

std::vector<std::pair<std::string, std::string>> notes_on(const Summary& summary) {
    const Waste& total = summary.total;
    std::vector<std::pair<std::string, std::string>> notes;
    const auto add = [&](const char* label, std::uint64_t jobs, const std::string& text) {
        if (jobs > 0) notes.emplace_back(label, jobs_text(jobs) + text);
    };
    add("killed", total.oom_jobs, " ran out of memory");
    add("whole node", total.whole_node_jobs,
        fmt::format(", with {} of the waste: no other job could have used that memory",
                    percent_text(total.whole_node_wasted, total.wasted())));
    add("stock", total.stock_jobs,
        fmt::format(", with {} of what was requested: {}",
                    percent_text(total.stock_requested, total.requested),
                    caveat_of(Measurer::stock_plugin)));
    add("history", total.history_jobs,
        " with figures from the history, which their owners can edit");
    add("unknown", total.jobs - total.measured_jobs,
        fmt::format(" without usable figures, whose {} GiB-hours are in none of the sums",
                    amount_text(total.unmeasured)));
    if (total.cpus.requested() > 0)
        notes.emplace_back("cpu", idle_hours_text(total.cpus, "CPU-hours"));
    if (total.gpus.requested() > 0)
        notes.emplace_back("gpu", idle_hours_text(total.gpus, "GPU-hours"));
    add("gpu polls", total.polled_gpu_jobs,
        " with only the highest of Slurm's own polls, so idle GPU-hours read low");
    if (summary.may_be_hidden) {
        notes.emplace_back("note", "only your own jobs were found; PrivateData may hide others'");
    }
    return notes;
}

std::string left_out_text(const Summary& summary, std::size_t most) {
    Waste rest = summary.ungrouped;
    for (std::size_t at = most; at < summary.groups.size(); ++at) rest += summary.groups[at].waste;
    if (rest.jobs == 0) return {};
    return fmt::format("{} in smaller groups wasted {} {}", jobs_text(rest.jobs),
                       amount_text(rest.wasted(summary.sort)), unit_of(summary.sort));
}

Lines summary_lines(const Summary& summary, std::size_t most, Charset charset) {
    Lines lines{headline(summary), cli::labelled("period", period_text(summary.period))};
    for (const auto& [label, text] : notes_on(summary)) lines.push_back(cli::labelled(label, text));
    if (summary.groups.empty()) return lines;

    lines.emplace_back();
    std::ranges::move(group_table(summary, most, charset), std::back_inserter(lines));
    if (const auto rest = left_out_text(summary, most); !rest.empty()) {
        lines.push_back(rest + "; --top lists more");
    }
    return lines;
}

}  // namespace highwater::waste
