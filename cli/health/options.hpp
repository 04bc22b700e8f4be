// What the options of the three commands have in common.
#pragma once

#include "cli/command.hpp"
#include "common/base/units.hpp"

namespace highwater::health {

cli::Option format_option();
bool wants_json(const cli::Arguments& arguments);

// Sets `value` if the option is given.
Result<> read_option(const cli::Arguments& arguments, std::string_view name, Milliseconds& value);
Result<> read_option(const cli::Arguments& arguments, std::string_view name,
                     std::optional<std::uint64_t>& value);

// Fails if `name` is given together with any of `others`.
Result<> exclude(const cli::Arguments& arguments, std::string_view name,
                 std::initializer_list<std::string_view> others);

// The first failure, if any.
Result<> all_of(std::initializer_list<Result<>> results);

}  // namespace highwater::health
