// Facts that Slurm gives only in a job's environment. A user can forge them, which changes nothing
// but that user's own report.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base/text.hpp"

namespace highwater {

// Slurm sets this one for the step, or clears it. The other is inherited from elsewhere.
inline const char* gpu_variable_of(std::string_view step) {
    return step == "batch" || step == "interactive" ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS";
}

// From a list such as "0,2". The result is sorted.
inline std::vector<std::uint32_t> parse_gpu_list(std::string_view list) {
    constexpr std::uint32_t most_gpus = 1024;
    std::vector<std::uint32_t> indexes;
    for (const std::string_view word : split(list, ',')) {
        const auto index = parse_number<std::uint32_t>(word);
        if (!index || *index >= most_gpus) return {};
        const auto place = std::ranges::lower_bound(indexes, *index);
        if (place == indexes.end() || *place != *index) indexes.insert(place, *index);
    }
    return indexes;
}

// From SLURM_JOB_START_TIME and SLURM_JOB_END_TIME, which Slurm has set since 23.02. A job without
// a limit is said to end after a year.
inline std::optional<Microseconds> time_limit_between(std::optional<std::uint32_t> start,
                                                      std::optional<std::uint32_t> end) {
    if (!start || end <= start) return std::nullopt;
    const std::chrono::seconds limit(*end - *start);
    return limit < 365 * 24h ? std::optional(limit) : std::nullopt;
}

}  // namespace highwater
