#include "cli/leak/job_count.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cmath>
#include <ctime>

#include "common/base/file.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater::leak {
namespace {

// `between` counts the jobs that ended after one time and by another.
JobCounter adding_up(std::function<Result<double>(double, double)> between) {
    return [between = std::move(between)](const Sample* last, double now) -> Result<double> {
        if (last == nullptr) return between(now, now);
        return between(last->time.value_or(now), now).map([&](double ended) {
            return last->jobs.value_or(0) + ended;
        });
    };
}

std::string in_utc(std::time_t time) {
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&time, &parts))};
}

}  // namespace

JobCounter count_by_command(std::string command) {
    return [command = std::move(command)](const Sample*, double) -> Result<double> {
        const auto lines = output_lines({{"sh", "-c", command}});
        if (!lines) return fail(lines.error());
        const auto count = lines->size() == 1 ? parse_number(lines->front()) : std::nullopt;
        if (!count) return fail("--jobs-command must print one whole number and nothing else");
        return static_cast<double>(*count);
    };
}

JobCounter count_in_state_folder(std::string dir) {
    return adding_up([folder = std::move(dir) + "/jobs"](double from, double to) -> Result<double> {
        const auto names = list_folder(folder);
        if (!names && names.error().code != ENOENT) return fail(names.error());
        double ended = 0;
        for (const std::string& name : names.value_or(std::vector<std::string>{})) {
            struct stat facts {};
            if (!parse_number(name) || lstat((folder + "/").append(name).c_str(), &facts) != 0)
                continue;
            const double arrived = static_cast<double>(facts.st_ctim.tv_sec) +
                                   static_cast<double>(facts.st_ctim.tv_nsec) / 1e9;
            if (arrived > from && arrived <= to) ++ended;
        }
        return ended;
    });
}

JobCounter count_by_sacct(std::string node) {
    return adding_up([node = std::move(node)](double from, double to) -> Result<double> {
        // slurmdbd hears of an end some seconds late, so the count stays that far behind.
        constexpr std::time_t lag = 8;
        const std::time_t after = static_cast<std::time_t>(from) - lag;
        const std::time_t until = static_cast<std::time_t>(to) - lag;
        Program sacct{{"sacct", "--allusers", "--allocations", "--duplicates", "--noheader",
                       "--parsable2", "--format=End", "--starttime=" + in_utc(after),
                       "--endtime=" + in_utc(std::max(after, until) + 1)}};
        sacct.environment = {"TZ=UTC", "SLURM_TIME_FORMAT=%s"};
        if (!node.empty()) sacct.words.push_back("--nodelist=" + node);
        double ended = 0;
        return for_each_line(sacct,
                             [&](std::string_view line) {
                                 const auto end = parse_number<std::time_t>(line);
                                 if (end && *end > after && *end <= until) ++ended;
                             })
            .map([&] { return ended; });
    });
}

std::optional<std::string> node_argument(const std::vector<std::string>& words) {
    for (std::size_t at = 1; at < words.size(); ++at) {
        if (words[at] == "-N" && at + 1 < words.size()) return words[at + 1];
        if (words[at].starts_with("-N") && words[at].size() > 2) return words[at].substr(2);
    }
    return std::nullopt;
}

}  // namespace highwater::leak
