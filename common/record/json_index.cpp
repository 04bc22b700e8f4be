#include "common/record/json_index.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace highwater {
namespace {

class JsonIndexer {
public:
    explicit JsonIndexer(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {
        constexpr std::size_t bytes_in_token = 8;  // or so
        tokens_.reserve(std::min(text.size() / bytes_in_token, most_record_values));
    }

    Result<std::vector<JsonToken>> index() && {
        take_word("\xef\xbb\xbf");  // as some editors save it
        const bool sound = add_value(0);
        skip_space();
        if (!sound || at_ != end_)
            return fail(problem_.empty() ? "it is not valid JSON" : problem_);
        return std::move(tokens_);
    }

private:
    using Kind = JsonToken::Kind;

    [[nodiscard]] char peek() const { return at_ != end_ ? *at_ : '\0'; }

    bool take(char letter) {
        if (peek() != letter) return false;
        ++at_;
        return true;
    }

    bool take_word(std::string_view word) {
        if (!std::string_view(at_, end_).starts_with(word)) return false;
        at_ += word.size();
        return true;
    }

    bool take_digits() {
        const char* next = at_;
        while (next != end_ && *next >= '0' && *next <= '9') ++next;
        return std::exchange(at_, next) != next;
    }

    void skip_space() {
        while (peek() == ' ' || peek() == '\n' || peek() == '\r' || peek() == '\t') ++at_;
    }

    bool take_after_space(char letter) {
        if (take(letter)) return true;
        skip_space();
        return take(letter);
    }

    bool refuse(std::size_t limit, std::string_view what) {
        problem_ = fmt::format("it has over {} {}, which no record has", limit, what);
        return false;
    }

    bool add_token(const char* start, Kind kind) {
        tokens_.push_back({{start, at_}, 1, kind});
        return true;
    }

    bool add_value(std::size_t depth) {
        if (++values_ > most_record_values) return refuse(most_record_values, "values");
        skip_space();
        const char* const start = at_;
        switch (peek()) {
            case '{':
                return add_container(Kind::object, depth + 1);
            case '[':
                return add_container(Kind::array, depth + 1);
            case '"':
                return add_string();
            case 'n':
                return take_word("null") && add_token(start, Kind::null);
            case 't':
            case 'f':
                return (take_word("true") || take_word("false")) && add_token(start, Kind::boolean);
            default:
                return take_number() && add_token(start, Kind::number);
        }
    }

    bool take_number() {
        take('-');
        if (!take('0') && !take_digits()) return false;
        if (take('.') && !take_digits()) return false;
        if (!take('e') && !take('E')) return true;
        if (!take('+')) take('-');
        return take_digits();
    }

    // Escapes and UTF-8 are checked when the string is read.
    bool add_string() {
        const char* const start = at_;
        if (!take('"')) return false;
        Kind kind = Kind::plain_string;
        for (const char* next = at_; next != end_; ++next) {
            const auto letter = static_cast<unsigned char>(*next);
            if (letter == '"') {
                at_ = next + 1;
                return add_token(start, kind);
            }
            if (letter >= ' ' && letter <= '~' && letter != '\\') continue;
            if (letter < ' ' || (letter == '\\' && ++next == end_)) return false;
            kind = Kind::string;
        }
        return false;
    }

    bool add_key() {
        skip_space();
        return add_string() && take_after_space(':');
    }

    bool add_container(Kind kind, std::size_t depth) {
        if (depth > deepest_nesting) return refuse(deepest_nesting, "levels of nesting");
        const bool is_object = kind == Kind::object;
        const char closing = is_object ? '}' : ']';
        const std::size_t most = is_object ? most_object_keys : most_list_items;
        const std::size_t own = tokens_.size();
        add_token(++at_, kind);
        if (take_after_space(closing)) return true;

        std::size_t count = 0;
        do {
            if (++count > most) return refuse(most, is_object ? "keys in a row" : "items in a row");
            if ((is_object && !add_key()) || !add_value(depth)) return false;
        } while (take_after_space(','));
        tokens_[own].size = static_cast<std::uint32_t>(tokens_.size() - own);
        return take(closing);
    }

    const char* at_;
    const char* end_;
    std::vector<JsonToken> tokens_;
    std::size_t values_ = 0;
    std::string problem_;
};

}  // namespace

std::optional<std::string> JsonToken::string() const {
    if (kind == Kind::plain_string) return std::string(text.substr(1, text.size() - 2));
    if (kind != Kind::string) return std::nullopt;
    const auto parsed = nlohmann::ordered_json::parse(text, nullptr, false);
    return parsed.is_string() ? std::optional(parsed.get<std::string>()) : std::nullopt;
}

Result<std::vector<JsonToken>> index_json(std::string_view text) {
    return JsonIndexer(text).index();
}

}  // namespace highwater
