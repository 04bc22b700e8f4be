// Lists the values of a JSON text, with RapidJSON's reader. A job on many nodes has megabytes of
// records, and building a tree of them takes several times as long.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater {

// What is past any of these limits is refused before it takes time or memory. A record of 64 steps
// with 1,024 tasks each is within them.
constexpr std::size_t most_record_values = 1'000'000;
constexpr std::size_t most_list_items = 65'535;
constexpr std::size_t most_object_keys = 256;
constexpr std::size_t deepest_nesting = 16;

// One value. What an array or an object holds follows it directly, and each member of an object is
// a string and then a value.
struct JsonToken {
    enum class Kind : std::uint8_t { null, boolean, number, string, array, object };

    std::string_view text;   // without quotes or escapes; empty for an array or an object
    std::uint32_t size = 1;  // in tokens, with all that it holds
    Kind kind = Kind::null;

    [[nodiscard]] const JsonToken* first() const { return this + 1; }
    [[nodiscard]] const JsonToken* next() const { return this + size; }
};

// The first token is the whole text's value. The tokens point into the text, which is changed.
Result<std::vector<JsonToken>> index_json(std::string& text);

}  // namespace highwater
