#include "common/record/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/text.hpp"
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
auto columns_of(A<Moment> auto& point) {
    auto& held = point.held;
    return std::tie(point.time, held.anonymous, held.shared, held.locked, held.kernel, held.swap,
                    held.cache);
}

auto columns_of(A<GpuMoment> auto& point) { return std::tie(point.time, point.held); }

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
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
            return value;
        } else {
            Writer writer;
            keys(writer, value);
            return writer.take();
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

    template <class Point>
    void rows(const char* key, const std::vector<Point>& points) {
        Json& rows = object_[key] = Json::array();
        for (const Point& point : points) {
            rows.push_back(std::apply(
                [](auto&... cells) { return Json::array({encode(cells)...}); }, columns_of(point)));
        }
    }

    [[nodiscard]] Json take() { return std::move(object_); }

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

// A first pass over the text that builds nothing, and stops at the first limit that is passed.
// The library's own hook for this makes parsing quadratic.
class LimitCheck final : public nlohmann::json_sax<Json> {
public:
    std::string problem;

    bool null() override { return add_value(); }
    bool boolean(bool /*value*/) override { return add_value(); }
    bool number_integer(number_integer_t /*value*/) override { return add_value(); }
    bool number_unsigned(number_unsigned_t /*value*/) override { return add_value(); }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
        return add_value();
    }
    bool string(string_t& /*value*/) override { return add_value(); }
    bool binary(binary_t& /*value*/) override { return add_value(); }
    bool key(string_t& /*name*/) override { return true; }
    bool start_object(std::size_t /*size*/) override { return open({most_object_keys, "keys"}); }
    bool start_array(std::size_t /*size*/) override { return open({most_list_items, "items"}); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }
    bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                     const Json::exception& /*error*/) override {
        problem = "it is not valid JSON";
        return false;
    }

private:
    struct Container {
        std::size_t limit;
        const char* members;
        std::size_t count = 0;
    };

    bool within(std::size_t count, std::size_t limit, std::string_view what) {
        if (count <= limit) return true;
        problem = fmt::format("it has over {} {}, which no record has", limit, what);
        return false;
    }

    bool add_value() {
        if (!open_.empty() && ++open_.back().count > open_.back().limit) {
            const Container& full = open_.back();
            return within(full.count, full.limit, fmt::format("{} in a row", full.members));
        }
        return within(++values_, most_record_values, "values");
    }

    bool open(Container container) {
        if (!add_value()) return false;
        open_.push_back(container);
        return within(open_.size(), deepest_nesting, "levels of nesting");
    }

    bool close() {
        open_.pop_back();
        return true;
    }

    std::vector<Container> open_;
    std::size_t values_ = 0;
};

}  // namespace

Json json_object(const Record& record, const Suggestion& suggestion) {
    Writer writer;
    keys(writer, record);
    keys(writer, suggestion);
    if (!record.least_request) writer("least_request", suggestion.least);
    return writer.take();
}

std::string to_json(const Record& record, const Suggestion& suggestion) {
    return json_object(record, suggestion).dump(-1, ' ', true, Json::error_handler_t::replace);
}

Result<Record> parse_record(std::string_view json) {
    if (json.size() > largest_record.count) return fail("it is too large to be a record");
    if (LimitCheck check; !Json::sax_parse(json, &check)) return fail(check.problem);
    try {
        const Json parsed = Json::parse(json);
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
    } catch (const std::bad_alloc&) {
        return fail("there is too little memory here to read it");
    }
}

}  // namespace highwater
