// Kinds of option that several commands have. Each function adds one to a CLI11 command, bound to
// a variable that keeps its value unless the option is given.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/shell/calendar.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {

// Throws "NAME cannot be 'TEXT'; CURE", with a long text cut short.
[[noreturn]] void refuse_value(std::string_view name, std::string_view text, std::string_view cure);

// `parse` returns nothing for a bad value.
template <class Value, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& names, Value& value,
                        const std::string& help, Parse parse, const std::string& cure) {
    const std::string name = names.substr(names.rfind(',') + 1);
    const auto store = [&value, parse, name, cure](const std::string& text) {
        const auto parsed = parse(text);
        if (!parsed) refuse_value(name, text, cure);
        value = *parsed;
    };
    return command.add_option_function<std::string>(names, store, help);
}

// CLI11's own binding of an optional would take an empty value for none.
CLI::Option* add_text(CLI::App& command, const std::string& names, std::optional<std::string>& text,
                      const std::string& help);

CLI::Option* add_choice(CLI::App& command, const std::string& names, std::string& choice,
                        const std::string& help, const std::vector<std::string>& choices);

// An option that may be repeated. Its values are for matches_any().
CLI::Option* add_patterns(CLI::App& command, const std::string& name,
                          std::vector<std::string>& patterns, const std::string& help);

// An option that takes a date or an age, as parse_when() does.
CLI::Option* add_when(CLI::App& command, const std::string& names, const std::string& help,
                      bool may_be_future, const std::function<void(WallTime)>& store);

// These bind a plain or an optional value.
CLI::Option* add_duration(CLI::App& command, const std::string& names, auto& time,
                          const std::string& help) {
    return add_parsed(command, names, time, help, parse_duration,
                      "give a time such as 30s, 10m or 2h")
        ->type_name("TIME");
}
// The start of a period, which cannot be in the future.
CLI::Option* add_time(CLI::App& command, const std::string& names, auto& time,
                      const std::string& help) {
    return add_when(command, names, help, false, [&time](WallTime given) { time = given; });
}
CLI::Option* add_end_time(CLI::App& command, const std::string& names, auto& time,
                          const std::string& help) {
    return add_when(command, names, help, true, [&time](WallTime given) { time = given; });
}
CLI::Option* add_count(CLI::App& command, const std::string& names, auto& count,
                       const std::string& help) {
    return add_parsed(command, names, count, help, parse_number<>, "give a whole number")
        ->type_name("N");
}

// A file to draw in. A name that promises another format than SVG is refused.
CLI::Option* add_svg_file(CLI::App& command, const std::string& names,
                          std::optional<std::string>& file, const std::string& help);

void add_job(CLI::App& command, std::optional<std::string>& job);
void add_dir(CLI::App& command, std::optional<std::string>& dir);
void add_format(CLI::App& command, std::string& format);  // text or json
void add_timeout(CLI::App& command, Milliseconds& timeout);

// Fails if `name` was given together with any of `others`. CLI11's excludes() would list every
// such pair in --help.
Result<> exclude(const CLI::App& command, const std::string& name,
                 const std::vector<std::string>& others);

}  // namespace highwater::cli
