#include "common/record/json.hpp"

#include <fmt/core.h>
#include <rapidjson/writer.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/text.hpp"
#include "common/base/text_buffer.hpp"
#include "common/record/json_index.hpp"
#include "common/record/keys.hpp"

namespace highwater {
namespace {

template <class T>
constexpr bool is_optional = false;
template <class T>
constexpr bool is_optional<std::optional<T>> = true;

template <class T>
constexpr bool is_vector = false;
template <class T>
constexpr bool is_vector<std::vector<T>> = true;

// The timeline is most of a record, so its points are rows rather than objects.
auto columns_of(A<Moment> auto& point) {
    auto& held = point.held;
    return std::tie(point.time, held.anonymous, held.shared, held.locked, held.kernel, held.swap,
                    held.cache);
}

auto columns_of(A<GpuMoment> auto& point) { return std::tie(point.time, point.held); }

// slurmstepd writes a record at every checkpoint, so this goes straight to text and builds no tree.
class Writer {
public:
    template <class T>
    void operator()(const char* key, const T& value) {
        out_.Key(key);
        encode(value);
    }

    template <class T>
    void required(const char* key, const T& value) {
        (*this)(key, value);
    }

    template <class T>
    void derived(const char* key, const T& value) {
        (*this)(key, value);
    }

    void need(const std::optional<Need>& need) {
        (*this)("need_bytes", need ? std::optional(need->estimate) : std::nullopt);
        (*this)("need_low_bytes", need ? std::optional(need->low) : std::nullopt);
        (*this)("need_high_bytes", need ? need->high : std::nullopt);
    }

    template <class Point>
    void rows(const char* key, const std::vector<Point>& points) {
        out_.Key(key);
        out_.StartArray();
        for (const Point& point : points) {
            out_.StartArray();
            std::apply([this](auto&... cells) { (this->encode(cells), ...); }, columns_of(point));
            out_.EndArray();
        }
        out_.EndArray();
    }

    // One object with the keys of all the parts.
    void object(const auto&... parts) {
        out_.StartObject();
        (keys(*this, parts), ...);
        out_.EndObject();
    }

    [[nodiscard]] std::string text() const { return {buffer_.GetString(), buffer_.GetSize()}; }

private:
    template <class T>
    void encode(const T& value) {
        if constexpr (is_optional<T>) {
            value ? encode(*value) : static_cast<void>(out_.Null());
        } else if constexpr (is_vector<T>) {
            out_.StartArray();
            for (const auto& item : value) encode(item);
            out_.EndArray();
        } else if constexpr (std::is_same_v<T, Bytes>) {
            encode(value.count);
        } else if constexpr (std::is_same_v<T, Microseconds>) {
            out_.Double(in_seconds(value));
        } else if constexpr (std::is_same_v<T, WallTime>) {
            out_.Double(in_seconds(value.time_since_epoch()));
        } else if constexpr (std::is_enum_v<T>) {
            encode_string(name_of(value));
        } else if constexpr (std::is_same_v<T, std::string>) {
            encode_string(value);
        } else if constexpr (std::is_same_v<T, bool>) {
            out_.Bool(value);
        } else if constexpr (std::is_unsigned_v<T>) {
            out_.Uint64(value);
        } else if constexpr (std::is_integral_v<T>) {
            out_.Int64(value);
        } else {
            object(value);
        }
    }

    // A name can hold any bytes, and RapidJSON cannot replace those that are not UTF-8.
    void encode_string(std::string_view text) {
        const std::string quoted =
            nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
        out_.RawValue(quoted.data(), quoted.size(), rapidjson::kStringType);
    }

    TextBuffer buffer_;
    rapidjson::Writer<TextBuffer, rapidjson::UTF8<>, rapidjson::UTF8<>, ThrowingAllocator> out_{
        buffer_};
};

struct Damaged {
    const char* key;
};

class Reader {
public:
    explicit Reader(const JsonToken& object) : object_(object), expected_(object.first()) {}

    template <class T>
    static void decode(const JsonToken& json, const char* key, T& value) {
        const auto check = [&](bool sound) {
            if (!sound) throw Damaged{key};
        };
        if constexpr (is_optional<T>) {
            if (json.kind != Kind::null) decode(json, key, value.emplace());
        } else if constexpr (is_vector<T>) {
            check(json.kind == Kind::array);
            for (const JsonToken* item = json.first(); item != json.next(); item = item->next()) {
                decode(*item, key, value.emplace_back());
            }
        } else if constexpr (std::is_same_v<T, Bytes>) {
            decode(json, key, value.count);
        } else if constexpr (std::is_same_v<T, Microseconds>) {
            value = std::chrono::round<Microseconds>(seconds_in(json, key));
        } else if constexpr (std::is_same_v<T, WallTime>) {
            value = WallTime(std::chrono::round<Milliseconds>(seconds_in(json, key)));
        } else if constexpr (std::is_enum_v<T>) {
            const auto& names = names_of(T{});
            const auto* name = std::ranges::find(names, json.text);
            check(json.kind == Kind::string && name != names.end());
            value = static_cast<T>(name - names.begin());
        } else if constexpr (std::is_same_v<T, bool>) {
            check(json.kind == Kind::boolean);
            value = json.text == "true";
        } else if constexpr (std::is_integral_v<T>) {
            const auto number = number_in<std::uint64_t>(json, key);
            check(std::in_range<T>(number));
            value = static_cast<T>(number);
        } else if constexpr (std::is_same_v<T, std::string>) {
            check(json.kind == Kind::string);
            value = json.text;
        } else {
            check(json.kind == Kind::object);
            Reader reader(json);
            keys(reader, value);
        }
    }

    // Keys are asked for in the order in which they are written, so the search starts after the
    // last that was found. Null if the object lacks the key.
    const JsonToken* find(std::string_view key) {
        const JsonToken* const start = expected_;
        for (const auto& [from, to] :
             {std::pair(start, object_.next()), {object_.first(), start}}) {
            for (const JsonToken* name = from; name != to; name = name->next()->next()) {
                if (name->text != key) continue;
                expected_ = name->next()->next();
                return name->next();
            }
        }
        return nullptr;
    }

    template <class T>
    void operator()(const char* key, T& value) {
        if (const JsonToken* found = find(key)) decode(*found, key, value);
    }

    template <class T>
    void required(const char* key, T& value) {
        const JsonToken* found = find(key);
        if (found == nullptr) throw Damaged{key};
        decode(*found, key, value);
    }

    template <class T>
    void derived(const char* /*key*/, const T& /*value*/) {}

    void need(std::optional<Need>& need) {
        std::optional<Bytes> estimate;
        std::optional<Bytes> low;
        std::optional<Bytes> high;
        required("need_bytes", estimate);
        (*this)("need_low_bytes", low);
        (*this)("need_high_bytes", high);
        if (!estimate) return;
        if (!low) throw Damaged{"need_low_bytes"};
        need = Need{*estimate, *low, high};
    }

    template <class Point>
    void rows(const char* key, std::vector<Point>& points) {
        const JsonToken* rows = find(key);
        if (rows == nullptr) return;
        if (rows->kind != Kind::array) throw Damaged{key};
        if (rows->size > 1)
            points.reserve(
                std::min<std::size_t>(rows->size / rows->first()->size, most_list_items));
        for (const JsonToken* row = rows->first(); row != rows->next(); row = row->next()) {
            const auto read_cells = [&](auto&... cells) {
                if (row->kind != Kind::array || row->size <= sizeof...(cells)) throw Damaged{key};
                const JsonToken* cell = row->first();
                (decode(*cell++, key, cells), ...);
            };
            std::apply(read_cells, columns_of(points.emplace_back()));
        }
    }

private:
    using Kind = JsonToken::Kind;

    template <class Number>
    static Number number_in(const JsonToken& json, const char* key) {
        Number number{};
        const char* const end = json.text.data() + json.text.size();
        const auto [stop, error] = std::from_chars(json.text.data(), end, number);
        if (json.kind != Kind::number || error != std::errc{} || stop != end) throw Damaged{key};
        return number;
    }

    // A thousand years bounds every time, so that no sum of them can overflow.
    static std::chrono::duration<double> seconds_in(const JsonToken& json, const char* key) {
        const auto seconds = number_in<double>(json, key);
        if (seconds < 0 || seconds >= 3.2e10) throw Damaged{key};
        return std::chrono::duration<double>(seconds);
    }

    const JsonToken& object_;
    const JsonToken* expected_;
};

}  // namespace

std::string to_json(const Record& record, const Suggestion& suggestion) {
    Writer writer;
    if (record.least_request || !suggestion.least) {
        writer.object(record, suggestion);
    } else {
        Record advised = record;
        advised.least_request = suggestion.least;
        writer.object(advised, suggestion);
    }
    return writer.text();
}

Result<Record> parse_record(std::string_view json) {
    if (json.size() > largest_record.count) return fail("it is too large to be a record");
    try {
        std::string text(json);
        const auto tokens = index_json(text);
        if (!tokens) return fail(tokens.error());
        const JsonToken& parsed = tokens->front();
        const JsonToken* const stated =
            parsed.kind == JsonToken::Kind::object ? Reader(parsed).find("format") : nullptr;
        if (stated == nullptr) return fail("it is not a Highwater record");
        int format = 0;
        Reader::decode(*stated, "format", format);
        if (format > record_format) {
            return fail(
                Error{fmt::format("it has format {}, from a newer Highwater", format), ENOTSUP});
        }
        Record record;
        Reader::decode(parsed, "record", record);
        return record;
    } catch (const Damaged& damaged) {
        return fail(fmt::format("its {} is damaged", damaged.key));
    } catch (const std::bad_alloc&) {
        return fail("there is too little memory here to read it");
    }
}

}  // namespace highwater
