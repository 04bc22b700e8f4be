// The record's JSON form, which docs/record.schema.json describes.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/record/record.hpp"

namespace highwater {

// A longer text is refused unread. json_index.hpp has the other limits.
constexpr Bytes largest_record = mib(32);

// One line of ASCII, without a newline. Bytes in a name that are not UTF-8 become U+FFFD.
std::string to_json(const Record& record, const Suggestion& suggestion = {});

// Skips unknown keys. Refuses a newer format, and names the key at which a record is damaged.
Result<Record> parse_record(std::string_view json);

}  // namespace highwater
