// The adviser's answer in words. Reports on a node, `show` and `advise` all use these.
#pragma once

#include <string>

#include "common/advice/advice.hpp"

namespace highwater {

// The option to copy, and then why, unless it simply follows from the need.
std::string advice_text(const Advice& advice);

// What a reader should know about figures from this plugin. Empty if they are Highwater's own.
std::string_view caveat_of(Gatherer gatherer);

// Says how much of the advice is for files. Empty if they are only the program's code.
std::string files_text(const Record& record, const Usage& usage);

}  // namespace highwater
