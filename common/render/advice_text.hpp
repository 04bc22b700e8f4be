// The adviser's answer in words. Reports on a node, `show` and `advise` all use these.
#pragma once

#include <string>
#include <string_view>

#include "common/advice/advice.hpp"

namespace highwater {

// The option to copy, and then why, unless it simply follows from the need.
std::string advice_text(const Advice& advice);

// Without the why: "--mem=2G", "keep --mem=2G" or "at least --mem=2G".
std::string brief_advice_text(const Advice& advice);

// The whole text for one run, with what the advice leaves out: the job's other nodes or the array's
// other tasks. Empty if there is nothing to say.
std::string next_time_text(const Run& run, const std::optional<Advice>& advice,
                           const Policy& policy);

constexpr std::string_view no_request_text = "ask for no memory: this cluster does not schedule it";

// What a reader should know about figures from this measurer. Empty if they come from a cgroup.
std::string_view caveat_of(Measurer measurer);

// Says what the advice has room for besides the need. Empty if that is only the program's code.
std::string files_text(const Record& record, const Usage& usage);

// The same from a run's facts, which do not tell the kinds apart.
std::string files_text(const Run& run);

}  // namespace highwater
