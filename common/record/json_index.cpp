#include "common/record/json_index.hpp"

#include <fmt/core.h>
#include <rapidjson/reader.h>

namespace highwater {
namespace {

// RapidJSON calls this for each value, and stops when it returns false.
class JsonIndexer : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonIndexer> {
public:
    using Kind = JsonToken::Kind;
    using Size = rapidjson::SizeType;

    bool Null() { return add(Kind::null, ""); }
    bool Bool(bool value) { return add(Kind::boolean, value ? "true" : "false"); }
    bool RawNumber(const char* text, Size size, bool /*copy*/) {
        return add(Kind::number, {text, size});
    }
    bool String(const char* text, Size size, bool /*copy*/) {
        return add(Kind::string, {text, size});
    }
    bool StartObject() { return open(Kind::object); }
    bool StartArray() { return open(Kind::array); }
    bool EndObject(Size count) { return close(count, most_object_keys, "keys in a row"); }
    bool EndArray(Size count) { return close(count, most_list_items, "items in a row"); }

    bool Key(const char* text, Size size, bool /*copy*/) {
        tokens.push_back({{text, size}, 1, Kind::string});
        return true;
    }

    std::vector<JsonToken> tokens;
    std::string problem = "it is not valid JSON";

private:
    bool refuse(std::size_t limit, std::string_view what) {
        problem = fmt::format("it has over {} {}, which no record has", limit, what);
        return false;
    }

    bool add(Kind kind, std::string_view text) {
        if (++values_ > most_record_values) return refuse(most_record_values, "values");
        tokens.push_back({text, 1, kind});
        return true;
    }

    bool open(Kind kind) {
        if (open_.size() == deepest_nesting) return refuse(deepest_nesting, "levels of nesting");
        open_.push_back(tokens.size());
        return add(kind, "");
    }

    bool close(Size count, std::size_t most, std::string_view what) {
        if (count > most) return refuse(most, what);
        tokens[open_.back()].size = static_cast<std::uint32_t>(tokens.size() - open_.back());
        open_.pop_back();
        return true;
    }

    std::vector<std::size_t> open_;  // the tokens of the arrays and objects that we are in
    std::size_t values_ = 0;
};

}  // namespace

Result<std::vector<JsonToken>> index_json(std::string& text) {
    constexpr unsigned flags = rapidjson::kParseInsituFlag | rapidjson::kParseValidateEncodingFlag |
                               rapidjson::kParseNumbersAsStringsFlag;
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";  // as some editors save it
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());

    // The reader takes a zero byte for the end, and looks ahead by up to one UTF-8 character.
    const std::size_t size = text.size();
    text.append(3, '\0');

    constexpr std::size_t bytes_in_token = 8;  // or so
    JsonIndexer indexer;
    indexer.tokens.reserve(std::min(size / bytes_in_token, most_record_values));
    rapidjson::InsituStringStream stream(text.data());
    if (rapidjson::Reader().Parse<flags>(stream, indexer).IsError() || stream.Tell() != size) {
        return fail(indexer.problem);
    }
    return std::move(indexer.tokens);
}

}  // namespace highwater
