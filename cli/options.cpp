#include "cli/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {

void refuse_value(std::string_view name, std::string_view text, std::string_view cure) {
    throw CLI::ValidationError(
        fmt::format("{} cannot be '{}'; {}", name, shortened(text, 80, Charset::utf8), cure));
}

CLI::Option* add_text(CLI::App& command, const std::string& names, std::optional<std::string>& text,
                      const std::string& help) {
    return command.add_option_function<std::string>(
        names, [&text](const std::string& given) { text = given; }, help);
}

CLI::Option* add_choice(CLI::App& command, const std::string& names, std::string& choice,
                        const std::string& help, const std::vector<std::string>& choices) {
    const auto parse = [choices](const std::string& text) {
        return std::ranges::count(choices, text) > 0 ? std::optional(text) : std::nullopt;
    };
    return add_parsed(command, names, choice, help, parse,
                      "choose one of " + joined(choices, ", "));
}

// CLI11's own binding of a vector would split a value that is in brackets.
CLI::Option* add_patterns(CLI::App& command, const std::string& name,
                          std::vector<std::string>& patterns, const std::string& help) {
    const auto store = [&patterns](const CLI::results_t& values) {
        patterns = values;
        return true;
    };
    return command.add_option(name, store, help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->type_name("PATTERN");
}

CLI::Option* add_when(CLI::App& command, const std::string& names, const std::string& help,
                      bool may_be_future, const std::function<void(WallTime)>& store) {
    const std::string name = names.substr(names.rfind(',') + 1);
    const auto take = [=](const std::string& text) {
        const WallTime now = end_of_this_second();
        const auto time = parse_when(text, now);
        if (time && (may_be_future || time <= now)) return store(*time);

        std::string cure =
            "give an age such as 7d, or a date such as 2025-01-31 or 2025-01-31T14:30";
        if (time) cure = "that is in the future, so no job has ended since";
        if (text.ends_with('m') && parse_when(text + "in", now)) {
            cure = fmt::format("write {}in for minutes, or give months in days, such as 30d", text);
        }
        refuse_value(name, text, cure);
    };
    return command.add_option_function<std::string>(names, take, help)->type_name("WHEN");
}

CLI::Option* add_svg_file(CLI::App& command, const std::string& names,
                          std::optional<std::string>& file, const std::string& help) {
    const auto parse = [](const std::string& name) {
        const std::set<std::string> others{".avif", ".bmp",  ".csv",  ".emf", ".eps",  ".gif",
                                           ".gz",   ".heic", ".jpeg", ".jpg", ".json", ".pdf",
                                           ".png",  ".ps",   ".svgz", ".tif", ".tiff", ".webp"};
        const std::string ending = lower_case(std::filesystem::path(name).extension().string());
        return others.contains(ending) ? std::nullopt : std::optional(name);
    };
    return add_parsed(command, names, file, help, parse,
                      "the picture is SVG, so end its name in .svg, and convert it with "
                      "rsvg-convert if need be")
        ->type_name("FILE");
}

void add_job(CLI::App& command, std::optional<std::string>& job) {
    add_text(command, "JOB", job,
             "123, 123.0, 123_4, 123+1 or a record file (default $SLURM_JOB_ID)")
        ->type_name("");
}

void add_dir(CLI::App& command, std::optional<std::string>& dir) {
    add_text(command, "--dir", dir, "The state folder, in place of dir= in plugstack.conf")
        ->type_name("FOLDER");
}

void add_format(CLI::App& command, std::string& format) {
    add_choice(command, "--format", format, "text or json", {"text", "json"})->type_name("FORMAT");
}

void add_timeout(CLI::App& command, Milliseconds& timeout) {
    const auto parse = [](const std::string& text) {
        const auto time = parse_duration(text);
        return time > 0ms ? time : std::nullopt;
    };
    add_parsed(command, "--timeout", timeout,
               fmt::format("How long to wait for Slurm's accounting (default {}s)", timeout / 1s),
               parse, "give a time such as 90s or 10m")
        ->type_name("TIME");
}

Result<> exclude(const CLI::App& command, const std::string& name,
                 const std::vector<std::string>& others) {
    for (const std::string& other : others) {
        if (command.count(name) > 0 && command.count(other) > 0) {
            return fail(fmt::format("{} does not go with {}; leave one out", name, other));
        }
    }
    return {};
}

}  // namespace highwater::cli
