#include "common/record/json.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/advice/advice.hpp"
#include "common/record/keys.hpp"

namespace highwater {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
constexpr bool is_optional = false;
template <class T>
constexpr bool is_optional<std::optional<T>> = true;

template <class T>
constexpr bool is_vector = false;
template <class T>
constexpr bool is_vector<std::vector<T>> = true;

// The timeline is most of a record, so its points are rows rather than objects.
template <class Point>
auto columns_of(Point& point) {
    auto& held = point.held;
    return std::tie(point.time, held.anonymous, held.shared, held.locked, held.kernel, held.swap,
                    held.cache);
}

class Writer {
public:
    template <class T>
    static Json encode(const T& value) {
        if constexpr (is_optional<T>) {
            return value ? encode(*value) : Json(nullptr);
        } else if constexpr (is_vector<T>) {
            Json list = Json::array();
            for (const auto& item : value) list.push_back(encode(item));
            return list;
        } else if constexpr (std::is_same_v<T, Bytes>) {
            return value.count;
        } else if constexpr (std::is_same_v<T, Microseconds>) {
            return in_seconds(value);
        } else if constexpr (std::is_same_v<T, WallTime>) {
            return in_seconds(value.time_since_epoch());
        } else if constexpr (std::is_enum_v<T>) {
            return name_of(value);
        } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
            return value;
        } else {
            Writer writer;
            keys(writer, value);
            return std::move(writer.object_);
        }
    }

    template <class T>
    void operator()(const char* key, const T& value) {
        object_[key] = encode(value);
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

    void advice(const Record& record) {
        const auto advice = advise(record);
        const auto in_mib = [](const std::optional<Bytes>& size) {
            return size ? std::optional(size->count / mib(1).count) : std::nullopt;
        };
        (*this)("suggested_mem_mib", in_mib(advice ? std::optional(advice->mem) : std::nullopt));
        (*this)("suggested_mem_per_cpu_mib", in_mib(advice ? advice->mem_per_cpu : std::nullopt));
        (*this)("suggested_with_cache_mib", in_mib(advice ? advice->with_cache : std::nullopt));
        (*this)("suggestion_is_minimum", advice ? std::optional(advice->more_than) : std::nullopt);
    }

    void rows(const char* key, const std::vector<Moment>& points) {
        Json& rows = object_[key] = Json::array();
        for (const Moment& point : points) {
            rows.push_back(std::apply(
                [](auto&... cells) { return Json::array({encode(cells)...}); }, columns_of(point)));
        }
    }

private:
    Json object_ = Json::object();
};

struct Damaged {
    const char* key;
};

class Reader {
public:
    explicit Reader(const Json& object) : object_(object) {}

    template <class T>
    static void decode(const Json& json, const char* key, T& value) {
        const auto check = [&](bool sound) {
            if (!sound) throw Damaged{key};
        };
        // A thousand years bounds every time, so that no sum of them can overflow.
        const auto seconds = [&] {
            check(json.is_number() && json.get<double>() >= 0 && json.get<double>() < 3.2e10);
            return std::chrono::duration<double>(json.get<double>());
        };
        if constexpr (is_optional<T>) {
            if (!json.is_null()) decode(json, key, value.emplace());
        } else if constexpr (is_vector<T>) {
            check(json.is_array());
            for (const Json& item : json) decode(item, key, value.emplace_back());
        } else if constexpr (std::is_same_v<T, Bytes>) {
            decode(json, key, value.count);
        } else if constexpr (std::is_same_v<T, Microseconds>) {
            value = std::chrono::round<Microseconds>(seconds());
        } else if constexpr (std::is_same_v<T, WallTime>) {
            value = WallTime(std::chrono::round<Milliseconds>(seconds()));
        } else if constexpr (std::is_enum_v<T>) {
            const auto& names = names_of(T{});
            const auto* name =
                std::ranges::find(names, json.is_string() ? json.get<std::string>() : "");
            check(name != names.end());
            value = static_cast<T>(name - names.begin());
        } else if constexpr (std::is_same_v<T, bool>) {
            check(json.is_boolean());
            value = json.get<bool>();
        } else if constexpr (std::is_integral_v<T>) {
            check(json.is_number_unsigned() && std::in_range<T>(json.get<std::uint64_t>()));
            value = json.get<T>();
        } else if constexpr (std::is_same_v<T, std::string>) {
            check(json.is_string());
            value = json.get<std::string>();
        } else {
            check(json.is_object());
            Reader reader(json);
            keys(reader, value);
        }
    }

    template <class T>
    void operator()(const char* key, T& value) {
        if (const auto found = object_.find(key); found != object_.end())
            decode(*found, key, value);
    }

    template <class T>
    void required(const char* key, T& value) {
        if (!object_.contains(key)) throw Damaged{key};
        (*this)(key, value);
    }

    template <class T>
    void derived(const char* /*key*/, const T& /*value*/) {}
    void advice(const Record& /*record*/) {}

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

    void rows(const char* key, std::vector<Moment>& points) {
        const auto rows = object_.find(key);
        if (rows == object_.end()) return;
        if (!rows->is_array()) throw Damaged{key};
        for (const Json& row : *rows) {
            const auto read_cells = [&](auto&... cells) {
                if (!row.is_array() || row.size() < sizeof...(cells)) throw Damaged{key};
                std::size_t column = 0;
                (decode(row[column++], key, cells), ...);
            };
            std::apply(read_cells, columns_of(points.emplace_back()));
        }
    }

private:
    const Json& object_;
};

// The library looks up an ordered object's keys one by one, and frees nested values with a stack
// of its own, so a file made of one vast object or a million brackets is refused while parsing.
Json parse_within_limits(std::string_view text) {
    constexpr int most_depth = 16;
    constexpr int most_keys = 256;
    std::array<int, most_depth + 2> keys_at_depth{};
    const auto guard = [&](int depth, Json::parse_event_t event, const Json& /*value*/) {
        if (depth > most_depth) throw Damaged{"nesting"};
        const auto level = static_cast<std::size_t>(depth);
        if (event == Json::parse_event_t::object_start) keys_at_depth.at(level + 1) = 0;
        if (event == Json::parse_event_t::key && ++keys_at_depth.at(level) > most_keys) {
            throw Damaged{"number of keys"};
        }
        return true;
    };
    return Json::parse(text, guard, false);
}

}  // namespace

std::string to_json(const Record& record) {
    return Writer::encode(record).dump(-1, ' ', true, Json::error_handler_t::replace);
}

Result<Record> parse_record(std::string_view json) {
    if (json.size() > largest_record.count) return fail("it is too large to be a record");
    try {
        const Json parsed = parse_within_limits(json);
        if (parsed.is_discarded()) return fail("it is not valid JSON");
        if (!parsed.is_object() || !parsed.contains("format")) {
            return fail("it is not a Highwater record");
        }
        int format = 0;
        Reader::decode(parsed["format"], "format", format);
        if (format > record_format) {
            return fail(
                Error{fmt::format("it has format {}, from a newer Highwater", format), ENOTSUP});
        }
        Record record;
        Reader::decode(parsed, "record", record);
        return record;
    } catch (const Damaged& damaged) {
        return fail(fmt::format("its {} is damaged", damaged.key));
    }
}

}  // namespace highwater
