// The options that Highwater adds to srun, sbatch and salloc. Nothing here touches Slurm.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/base/units.hpp"
#include "plugins/submission.hpp"

namespace highwater {

struct WarnOption {
    unsigned percent = 0;
    std::optional<int> signal;

    bool operator==(const WarnOption&) const = default;
};

struct UserOptions {
    std::optional<bool> report;  // the text; if the user has not said, the site decides
    std::optional<std::string> report_file;
    std::optional<WarnOption> warn;
    std::optional<Milliseconds> interval;

    [[nodiscard]] bool reports() const { return report.value_or(false) || report_file; }
    bool operator==(const UserOptions&) const = default;
};

// Each error gives the accepted form.
Result<WarnOption> parse_warn_option(std::string_view text);
Result<Milliseconds> parse_interval_option(std::string_view text);

// One --mem-report. The text and a file add up, and "no" takes both back.
Result<> apply_report_option(UserOptions& options, std::string_view text);

Result<> apply_retry_option(RetryPolicy& policy, std::string_view text);
Result<AutoSizing> parse_auto_option(std::string_view text);

// The descriptor, if a report's file is the job's standard output or error.
std::optional<int> standard_stream(std::string_view file);

// For an environment variable: "REPORT,INTERVAL,WARNING,FILE". What cannot be parsed is left unset.
std::string options_text(const UserOptions& options);
UserOptions parse_options_text(std::string_view text);

}  // namespace highwater
