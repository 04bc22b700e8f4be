// The record's JSON form, which docs/record.schema.json describes.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/result.hpp"
#include "common/record/job_record.hpp"

namespace highwater {

// What is past any of these limits is refused before it takes time or memory. A record of 64 steps
// with 1,024 tasks each is within them.
constexpr Bytes largest_record = mib(32);
constexpr std::size_t most_record_values = 1'000'000;
constexpr std::size_t most_list_items = 65'535;
constexpr std::size_t most_object_keys = 256;
constexpr std::size_t deepest_nesting = 16;

// One line of ASCII, without a newline. Bytes in a name that are not UTF-8 become U+FFFD.
// common/advice/advice.hpp has the form that works the suggestion out.
std::string to_json(const Record& record, const Suggestion& suggestion);

// A job as `highwater show` exports it: the record of the node that needed the most, and a few
// keys that say where the figures are from.
struct JobExport {
    const JobRecord& job;
    const StepRecord* step;  // if not null, its figures stand in place of the job's
    std::string origin;
    Suggestion suggestion;
};

std::string to_json(const JobExport& shown);

// The keys that hold one number or text, and the lists of steps and of victims as names with
// spaces between. What is unknown is empty.
std::vector<std::pair<std::string, std::string>> plain_values(const JobExport& shown);

// Skips unknown keys. Refuses a newer format, and names the key at which a record is damaged.
Result<Record> parse_record(std::string_view json);

}  // namespace highwater
