#include "plugins/spank/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>

#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater {
namespace {

std::optional<int> parse_signal(std::string_view text) {
    using Named = std::pair<std::string_view, int>;
    constexpr std::array names{
        Named{"hup", SIGHUP},   Named{"int", SIGINT},   Named{"quit", SIGQUIT},
        Named{"abrt", SIGABRT}, Named{"kill", SIGKILL}, Named{"usr1", SIGUSR1},
        Named{"usr2", SIGUSR2}, Named{"alrm", SIGALRM}, Named{"term", SIGTERM},
        Named{"cont", SIGCONT}, Named{"stop", SIGSTOP}, Named{"tstp", SIGTSTP},
        Named{"urg", SIGURG},   Named{"xcpu", SIGXCPU}, Named{"winch", SIGWINCH}};
    if (const auto number = parse_number<int>(text)) {
        return *number > 0 && *number < NSIG ? number : std::nullopt;
    }
    std::string name = lower_case(text);
    if (name.starts_with("sig")) name.erase(0, 3);
    const auto* const found = std::ranges::find(names, name, &Named::first);
    return found != names.end() ? std::optional(found->second) : std::nullopt;
}

tl::unexpected<Error> refuse(std::string_view option, std::string_view text,
                             std::string_view form) {
    return fail(fmt::format("--{} cannot be '{}': it takes {}", option,
                            printable(text.substr(0, 64), Charset::ascii), form));
}

std::optional<std::string> value_of(char letter, const PatternValues& values) {
    switch (letter) {
        case 'j':
            return std::to_string(values.job);
        case 's':
            return values.step;
        case 'J':
            return values.step == "batch" ? std::to_string(values.job)
                                          : fmt::format("{}.{}", values.job, values.step);
        case 'N':
            return values.node;
        case 'A':
            return std::to_string(values.array_job.value_or(values.job));
        case 'a':
            return std::to_string(values.array_task.value_or(0xfffffffe));  // as Slurm does
        case '%':
            return "%";
        default:
            return std::nullopt;
    }
}

}  // namespace

Result<WarnOption> parse_warn_option(std::string_view text) {
    std::string_view signal = text;
    std::string_view share = take_until(signal, ':');
    const bool has_signal = share.size() < text.size();
    if (share.ends_with('%')) share.remove_suffix(1);

    const WarnOption warn{parse_number<unsigned>(share).value_or(0),
                          has_signal ? parse_signal(signal) : std::nullopt};
    if (warn.percent < 1 || warn.percent > 100 || (has_signal && !warn.signal)) {
        return refuse("mem-warn", text, "PERCENT[:SIGNAL], from 1 to 100, such as 90 or 80:USR1");
    }
    return warn;
}

Result<Milliseconds> parse_interval_option(std::string_view text) {
    const auto interval = parse_duration(text);
    if (!interval || *interval < 1ms || *interval > 1h) {
        return refuse("mem-interval", text, "a TIME from 1ms to 1h, such as 100ms or 0.5s");
    }
    return *interval;
}

Result<std::string> parse_report_file(std::string_view text) {
    if (text.size() >= PATH_MAX || text.ends_with('/')) {
        return refuse("mem-report", text, "the name of a FILE, such as memory-%j.json");
    }
    return std::string(text);
}

std::string expand_pattern(std::string_view pattern, const PatternValues& values) {
    constexpr std::size_t widest = 10;
    std::string path;
    while (!pattern.empty()) {
        const auto letter =
            pattern[0] == '%' ? pattern.find_first_not_of("0123456789", 1) : pattern.size();
        const auto value =
            letter < pattern.size() ? value_of(pattern[letter], values) : std::nullopt;
        if (!value) {
            path += pattern[0];
            pattern.remove_prefix(1);
            continue;
        }
        const auto width = parse_number<std::size_t>(pattern.substr(1, letter - 1)).value_or(0);
        path += fmt::format("{:0>{}}", *value, parse_number(*value) ? std::min(width, widest) : 0);
        pattern.remove_prefix(letter + 1);
    }
    return path;
}

bool names_the_node(std::string_view pattern) {
    PatternValues other;
    other.node = "n";
    return expand_pattern(pattern, {}) != expand_pattern(pattern, other);
}

}  // namespace highwater
