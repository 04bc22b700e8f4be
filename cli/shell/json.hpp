// JSON as the commands print it.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/units.hpp"

namespace highwater::cli::json {

using Value = nlohmann::ordered_json;

// Indented ASCII. Bytes that are not UTF-8, as in a process's name, become U+FFFD.
inline std::string text(const Value& value) {
    return value.dump(2, ' ', true, Value::error_handler_t::replace) + "\n";
}

// The same on one line, without a newline.
inline std::string line(const Value& value) {
    return value.dump(-1, ' ', true, Value::error_handler_t::replace);
}

inline Value or_null(const std::optional<Bytes>& size) {
    return size ? Value(size->count) : Value();
}

template <class T>
Value or_null(const std::optional<T>& value) {
    return value ? Value(*value) : Value();
}

inline Value or_null(std::string_view words) { return words.empty() ? Value() : Value(words); }

}  // namespace highwater::cli::json
