#include "cli/waste/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/waste/report.hpp"
#include "common/render/advice_text.hpp"

namespace highwater::waste {
namespace {

constexpr std::size_t widest_table = 100;

using Rows = std::vector<cli::Cells>;

std::string name_cell(std::string_view name, Charset charset) {
    return name.empty() ? "(none)" : cli::clipped(printable(name, charset), 32);
}

// For example "--mem=2G for align (user1)".
std::string next_time_cell(const NextTime& next, std::string_view by, Charset charset) {
    const Advice& advice = next.advice;
    std::string text = brief_advice_text(advice);
    if (advice.step && advice.step->killed) {
        text += fmt::format(" (srun: at least {})", option_text(advice.step->option));
    }
    if (by != "name") text += " for " + name_cell(next.job_name, charset);
    if (by != "name" && by != "user") text += " (" + name_cell(next.user, charset) + ")";
    return text;
}

cli::Cells row_of(const Group& group, std::string_view by, Charset charset) {
    const Waste& its = group.waste;
    const auto memory = [&](double amount) {
        return its.measured_jobs > 0 ? amount_text(amount) : "-";
    };
    const auto idle = [](const DeviceHours& hours) {
        return hours.known() ? amount_text(hours.idle()) : "-";
    };
    return {name_cell(group.name, charset),
            count_text(its.jobs),
            memory(its.requested),
            memory(its.needed),
            memory(its.wasted()),
            percent_text(its.needed, its.requested),
            count_text(its.oom_jobs),
            memory(its.whole_node_wasted),
            percent_text(its.stock_requested, its.requested),
            count_text(its.history_jobs),
            amount_text(its.cpus.requested()),
            idle(its.cpus),
            amount_text(its.gpus.requested()),
            idle(its.gpus),
            group.next_time ? next_time_cell(*group.next_time, by, charset) : "-"};
}

void drop_column(Rows& rows, std::string_view heading) {
    const auto at = std::ranges::find(rows.front(), heading) - rows.front().begin();
    if (at == std::ssize(rows.front())) return;
    for (cli::Cells& row : rows) row.erase(row.begin() + at);
}

Lines lined_up(Rows rows) {
    std::string sides = "<" + std::string(rows.front().size() - 1, '>');
    if (rows.front().back() == "next time") sides.back() = '<';
    for (std::string& heading : rows.front()) {
        for (char& letter : heading) letter = static_cast<char>(std::toupper(letter));
    }
    return cli::aligned(rows, sides);
}

bool fits_terminal(const Rows& rows) {
    return std::ranges::all_of(lined_up(rows), [](const std::string& line) {
        return cli::clipped(line, widest_table) == line;
    });
}

}  // namespace

Rows group_rows(const Summary& summary, std::size_t most, Charset charset) {
    Rows rows{{summary.by, "jobs", "requested", "needed", "wasted", "used", "OOM", "whole node",
               "stock", "history", "CPU-h", "idle CPU-h", "GPU-h", "idle GPU-h", "next time"}};
    for (const Group& group : summary.groups) {
        if (rows.size() > most) break;
        rows.push_back(row_of(group, summary.by, charset));
    }
    const Waste& total = summary.total;
    if (total.whole_node_jobs == 0) drop_column(rows, "whole node");
    if (total.stock_jobs == 0) drop_column(rows, "stock");
    if (total.history_jobs == 0) drop_column(rows, "history");
    if (total.gpus.requested() <= 0 && summary.sort != Resource::gpu) {
        drop_column(rows, "GPU-h");
        drop_column(rows, "idle GPU-h");
    }
    return rows;
}

Lines group_table(const Summary& summary, std::size_t most, Charset charset) {
    Rows rows = group_rows(summary, most, charset);
    if (summary.sort != Resource::cpu) drop_column(rows, "CPU-h");
    if (summary.sort != Resource::gpu) drop_column(rows, "GPU-h");
    if (fits_terminal(rows)) return lined_up(rows);

    Rows advice;
    for (const cli::Cells& row : rows) advice.push_back({row.front(), row.back()});
    drop_column(rows, "next time");
    for (const char* heading : {"needed", "history", "whole node", "stock", "requested", "OOM"}) {
        if (!fits_terminal(rows)) drop_column(rows, heading);
    }
    Lines lines = lined_up(rows);
    lines.emplace_back();
    std::ranges::move(lined_up(advice), std::back_inserter(lines));
    return lines;
}

}  // namespace highwater::waste
