#include "cli/health/options.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"

namespace highwater::health {

cli::Option format_option() { return {"--format", "FORMAT", "text or json", {"text", "json"}}; }

bool wants_json(const cli::Arguments& arguments) { return arguments.value("--format") == "json"; }

Result<> read_option(const cli::Arguments& arguments, std::string_view name, Milliseconds& value) {
    const auto text = arguments.value(name);
    const auto time = text ? parse_duration(*text) : value;
    if (!time) {
        return fail(
            fmt::format("{} cannot be '{}'; give a time such as 30s, 10m or 2h", name, *text));
    }
    value = *time;
    return {};
}

Result<> read_option(const cli::Arguments& arguments, std::string_view name,
                     std::optional<std::uint64_t>& value) {
    const auto text = arguments.value(name);
    if (!text) return {};
    value = parse_number(*text);
    if (!value) return fail(fmt::format("{} cannot be '{}'; give a whole number", name, *text));
    return {};
}

Result<> exclude(const cli::Arguments& arguments, std::string_view name,
                 std::initializer_list<std::string_view> others) {
    for (const std::string_view other : others) {
        if (arguments.has(name) && arguments.has(other)) {
            return fail(fmt::format("{} does not go with {}; leave one out", name, other));
        }
    }
    return {};
}

Result<> all_of(std::initializer_list<Result<>> results) {
    for (const Result<>& result : results) {
        if (!result) return result;
    }
    return {};
}

}  // namespace highwater::health
