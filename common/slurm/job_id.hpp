// A job or a step, named as sacct prints it: 123, 123.0, 123.batch, 123_4 or 123+1.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/record/record.hpp"

namespace highwater {

struct JobId {
    std::uint32_t number = 0;
    std::optional<std::uint32_t> array_task = {};
    std::optional<std::uint32_t> het_offset = {};
    std::string step = {};  // empty for the whole job

    static std::optional<JobId> parse(std::string_view text);
    static JobId of(const JobFacts& job);

    // Without the step.
    [[nodiscard]] std::string job_text() const;

    // A plain number names the job whose own id it is, as $SLURM_JOB_ID does.
    [[nodiscard]] bool names(const JobFacts& job) const;
};

}  // namespace highwater
