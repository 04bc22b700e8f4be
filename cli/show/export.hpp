// A job for programs to read, as JSON or as shell variables.
#pragma once

#include <string>
#include <string_view>

#include "cli/jobs/found_job.hpp"

namespace highwater::cli {

enum class Notation { json, env };

// With a step, its figures stand in place of the job's.
std::string exported(const FoundJob& job, const RunStep* step, Notation notation);

// One word of ASCII that any POSIX shell reads as this text. Control codes become \xHH.
std::string shell_word(std::string_view text);

}  // namespace highwater::cli
