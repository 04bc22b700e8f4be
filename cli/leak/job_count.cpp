#include "cli/leak/job_count.hpp"
#include <fmt/chrono.h>
#include <algorithm>
#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::leak {

Result<double> count_by_command(const std::string& command) {
    const auto lines = output_lines({{"sh", "-c", command}});
    if (!lines) return fail(lines.error());
    const auto count = lines->size() == 1 ? parse_number(lines->front()) : std::nullopt;
    if (!count) return fail("--jobs-command must print one whole number and nothing else");
    return static_cast<double>(*count);
}

Result<double> count_in_state_folder(const std::string& dir, double from, double to) {
    const auto jobs = ended_jobs(dir);
    if (!jobs) return fail(jobs.error());
    return static_cast<double>(std::ranges::count_if(*jobs, [&](std::uint32_t job) {
        const auto time = ended_at(dir, job);
        const double end = time ? in_seconds(time->time_since_epoch()) : from;
        return end > from && end <= to;
    }));
}

Result<double> count_by_sacct(const std::string& node, double from, double to) {
    // slurmdbd hears of an end some seconds late, so the count stays that far behind.
    constexpr std::time_t lag = 8;
    const std::time_t after = static_cast<std::time_t>(from) - lag;
    const std::time_t until = static_cast<std::time_t>(to) - lag;
    Program sacct{{"sacct", "--allusers", "--allocations", "--duplicates", "--noheader",
                   "--parsable2", "--format=End",
                   fmt::format("--starttime={:%FT%T}", fmt::gmtime(after)),
                   fmt::format("--endtime={:%FT%T}", fmt::gmtime(std::max(after, until) + 1))}};
    sacct.environment = {"TZ=UTC", "SLURM_TIME_FORMAT=%s"};
    if (!node.empty()) sacct.words.push_back("--nodelist=" + node);
    double ended = 0;
    const auto count = [&](std::string_view line) {
        const auto end = parse_number<std::time_t>(line);
        if (end > after && end <= until) ++ended;
    };
    return for_each_line(sacct, count).map([&] { return ended; });
}

}  // namespace highwater::leak
