// A job for programs to read: the record's keys, and a few that say where the figures are from.
#pragma once

#include <string>
#include <string_view>

#include "cli/jobs/assessment.hpp"
#include "cli/jobs/records.hpp"

namespace highwater::cli {

enum class Notation { json, env };

// With a step, its figures stand in place of the job's. The advice is always the job's.
std::string exported(const FoundRecord& found, std::string_view origin, const StepRecord* step,
                     Notation notation);
std::string exported(const AccountedJob& job, const AccountedStep* step,
                     const Assessment& assessment, unsigned headroom_percent, Notation notation);

// One word of ASCII that any POSIX shell reads as this text. Control codes become \xHH.
std::string shell_word(std::string_view text);

}  // namespace highwater::cli
