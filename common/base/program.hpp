// Runs another program, such as sacct, without a shell and never for ever.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater {

// Where programs are looked for if PATH is not set, as in an Epilog.
constexpr const char* default_path = "/bin:/usr/bin";

struct Program {
    std::vector<std::string> words;  // the first is looked up in PATH
    Milliseconds time_limit = 30s;
    std::vector<std::string> environment = {};  // "NAME=value" sets, and "NAME" unsets
};

// Hands over each line of stdout, without its newline, as it arrives. The error's code is ENOENT
// if there is no such program and ETIMEDOUT if it was killed for being late. If the program
// itself fails, the code is 0 and the message ends with the last line of its stderr.
Result<> for_each_line(const Program& program, const std::function<void(std::string_view)>& take);

Result<std::vector<std::string>> output_lines(const Program& program);

// The file that PATH gives for this name, with symbolic links resolved.
std::optional<std::string> find_program(std::string_view name);

}  // namespace highwater
