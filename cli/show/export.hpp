// A job for programs to read, as JSON or as shell variables.
#pragma once

#include <string>
#include <string_view>

#include "common/record/json.hpp"

namespace highwater::cli {

enum class Notation { json, env };

std::string exported(const JobExport& shown, Notation notation);

// One word of ASCII that any POSIX shell reads as this text. Control codes become \xHH.
std::string shell_word(std::string_view text);

}  // namespace highwater::cli
