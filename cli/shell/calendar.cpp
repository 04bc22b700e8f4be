#include "cli/shell/calendar.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

std::tm local_fields(WallTime time) {
    const std::time_t seconds = time.time_since_epoch() / 1s;
    std::tm fields{};
    localtime_r(&seconds, &fields);
    return fields;
}

// A day that is past the end of its month is carried into the next, in `fields` too.
WallTime time_of(std::tm& fields) {
    fields.tm_isdst = -1;
    return WallTime(1s * std::mktime(&fields));
}

WallTime midnight(std::tm day) {
    day.tm_hour = day.tm_min = day.tm_sec = 0;
    return time_of(day);
}

std::optional<WallTime> parse_date(const std::string& text) {
    for (const char* form : {"%F", "%FT%R", "%FT%T", "%F %R", "%F %T"}) {
        std::tm fields{};
        const char* const rest = strptime(text.c_str(), form, &fields);
        if (rest == nullptr || *rest != '\0' || text.find('-') != 4) continue;
        const int day = fields.tm_mday;
        const WallTime time = time_of(fields);
        if (fields.tm_mday == day) return time;
    }
    return std::nullopt;
}

// A bare number is refused, since it could as well be days or a year as seconds. So is "m",
// which is minutes to some and months to others.
std::optional<Milliseconds> parse_age(std::string_view text) {
    using Unit = std::pair<std::string_view, Milliseconds>;
    constexpr std::array units{Unit{"seconds", 1s}, Unit{"minutes", 1min}, Unit{"hours", 1h},
                               Unit{"days", 24h}, Unit{"weeks", 7 * 24h}};
    if (text.starts_with("now-")) text.remove_prefix(std::string_view("now-").size());
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    const std::string_view name = text.substr(digits.size());
    const auto count = parse_number<double>(digits);
    for (const auto& [unit, length] : units) {
        if (count && *count < 1e9 && !name.empty() && name != "m" && unit.starts_with(name)) {
            return std::chrono::round<Milliseconds>(length * *count);
        }
    }
    return std::nullopt;
}

}  // namespace

std::optional<WallTime> parse_when(std::string_view text, WallTime now) {
    std::optional<WallTime> time = parse_date(std::string(text));
    if (const auto age = parse_age(text)) time = now - *age;
    if (text == "now") time = now;
    if (text == "today") time = midnight(local_fields(now));
    if (!time) return std::nullopt;

    // To sacct, the first second of 1970 is no time at all.
    return std::max<WallTime>(std::chrono::floor<std::chrono::seconds>(*time), WallTime(1s));
}

WallTime end_of_this_second() {
    static const WallTime end = std::chrono::floor<std::chrono::seconds>(wall_now()) + 1s;
    return end;
}

WallTime week_start(WallTime time, int weeks_later) {
    std::tm day = local_fields(time);
    const int days_since_monday = (day.tm_wday + 6) % 7;
    day.tm_mday += 7 * weeks_later - days_since_monday;
    return midnight(day);
}

std::string time_text(WallTime time, const char* form) {
    const std::tm fields = local_fields(time);
    std::array<char, 64> text{};
    return {text.data(), std::strftime(text.data(), text.size(), form, &fields)};
}

}  // namespace highwater::cli
