#include "cli/doctor/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/shell/json.hpp"
#include "cli/shell/paragraph.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::doctor {

std::string report_text(const Checks& checks, const cli::Terminal& terminal) {
    std::vector<std::string> failed;
    std::string body;
    for (const Check& check : checks) {
        if (check.level == Level::failed && std::ranges::count(failed, check.name) == 0)
            failed.emplace_back(check.name);
        constexpr std::array styles{cli::Style::good, cli::Style::warning, cli::Style::bad};
        const std::string_view level = level_text(check.level);
        const std::string lead = fmt::format("{:<7}{:<15}", level, check.name);
        const std::size_t width =
            terminal.interactive ? std::max<std::size_t>(terminal.columns, 60) : std::string::npos;
        body += terminal.styled(level, styles.at(static_cast<std::size_t>(check.level))) +
                cli::wrapped(printable(check.finding, terminal.charset), lead, width)
                    .substr(level.size());
        if (!check.fix.empty()) {
            body += cli::wrapped(printable(check.fix, terminal.charset),
                                 fmt::format("{:>{}}", "fix: ", lead.size()), width);
        }
    }
    const auto notes =
        static_cast<std::uint64_t>(std::ranges::count(checks, Level::note, &Check::level));
    const std::string summary =
        failed.empty() ? terminal.styled("This node is sound, with " + counted(notes, "note") + ".",
                                         cli::Style::good)
                       : terminal.styled("Failed: " + joined(failed, ", ") + ".", cli::Style::bad);
    return summary + "\n\n" + body;
}

std::string report_json(const Checks& checks) {
    auto list = cli::json::Value::array();
    for (const Check& check : checks) {
        list.push_back({{"name", check.name},
                        {"result", level_text(check.level)},
                        {"finding", check.finding},
                        {"fix", cli::json::or_null(check.fix)}});
    }
    return cli::json::text(
        {{"failures", std::ranges::count(checks, Level::failed, &Check::level)}, {"checks", list}});
}

}  // namespace highwater::doctor
