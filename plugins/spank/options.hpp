// The options that Highwater adds to srun, sbatch and salloc. Nothing here touches Slurm.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater {

struct WarnOption {
    unsigned percent = 0;
    std::optional<int> signal;
};

struct UserOptions {
    bool report = false;
    std::optional<std::string> report_file;
    std::optional<WarnOption> warn;
    std::optional<Milliseconds> interval;
};

// Each error gives the accepted form.
Result<WarnOption> parse_warn_option(std::string_view text);
Result<Milliseconds> parse_interval_option(std::string_view text);
Result<std::string> parse_report_file(std::string_view text);

struct PatternValues {
    std::uint32_t job = 0;
    std::string step;
    std::string node;
    std::optional<std::uint32_t> array_job;
    std::optional<std::uint32_t> array_task;
};

// Expands %j, %s, %J, %N, %A, %a and %%, with zero padding as in %4j, the way --output does.
std::string expand_pattern(std::string_view pattern, const PatternValues& values);

// Whether each node gets a file of its own.
bool names_the_node(std::string_view pattern);

}  // namespace highwater
