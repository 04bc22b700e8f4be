// Jobs as JSON Lines, which `backtest` reads with --from and prints with --each.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/backtest/replay.hpp"
#include "common/base/result.hpp"

namespace highwater::cli {

struct JobLines {
    std::vector<ReplayedJob> jobs;
    std::vector<std::string_view> lines;  // one for each job, in the text that was parsed
};

// An error starts with the number of its line.
Result<JobLines> parse_job_lines(std::string_view text);

// A line that parse_job_lines() would read.
std::string job_line(const ReplayedJob& job);

// The same line with granted_bytes.
std::string with_grant(std::string_view line, const std::optional<Bytes>& grant);

}  // namespace highwater::cli
