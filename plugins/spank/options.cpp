#include "plugins/spank/options.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <filesystem>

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

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, text) != words.end();
}

// On its way to the node, a missing value can be printed as a null pointer.
bool says_yes(std::string_view word) {
    return is_one_of(word, {"", "(null)", "yes", "on", "true", "1"});
}
bool says_no(std::string_view word) { return is_one_of(word, {"no", "none", "off", "false", "0"}); }

std::string normal_path(std::string_view path) {
    return std::filesystem::path(path).lexically_normal();
}

// These mean something else in each process, and the file is opened by one that is not the job's.
bool is_per_process(std::string_view file) {
    const std::string path = normal_path(file);
    return is_one_of(path, {"/dev/stdin", "/dev/tty"}) || path.starts_with("/dev/fd/") ||
           path.starts_with("/proc/self/") || path.starts_with("/proc/thread-self/");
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

Result<> apply_report_option(UserOptions& options, std::string_view text) {
    const std::string word = lower_case(text);
    if (says_yes(word)) {
        options.report = true;
    } else if (says_no(word)) {
        options.report = false;
        options.report_file.reset();
    } else if (text.size() >= PATH_MAX || text.ends_with('/') ||
               (is_per_process(text) && !standard_stream(text))) {
        return refuse("mem-report", text,
                      "no, /dev/stdout, /dev/stderr or the name of a FILE, such as memory-%j.json");
    } else {
        options.report_file = text;
    }
    return {};
}

Result<> apply_retry_option(RetryPolicy& policy, std::string_view text) {
    const std::string word = lower_case(text);
    const auto sizes = memory_options_in({"--mem", text});
    const bool is_size = !says_yes(word) && !says_no(word);

    // A small bare number is far more likely to be meant as a count of tries than as MiB.
    if (is_size && (sizes.empty() || parse_number(text).value_or(32) < 32)) {
        return refuse("mem-retry", text,
                      "no, or the MAX of memory to ask for, such as 500M or 64G");
    }
    policy.grows = !says_no(word);
    policy.max = is_size ? std::optional(sizes.front().size) : std::nullopt;
    return {};
}

Result<AutoSizing> parse_auto_option(std::string_view text) {
    const std::string word = lower_case(text);
    if (says_yes(word)) return AutoSizing::with_retry;
    if (says_no(word)) return AutoSizing::no;
    if (word == "no-retry") return AutoSizing::without_retry;
    return refuse("mem-auto", text, "no value, no or no-retry");
}

std::optional<int> standard_stream(std::string_view file) {
    if (file == "-") return STDOUT_FILENO;
    const std::string path = normal_path(file);
    if (is_one_of(path, {"/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"})) return STDOUT_FILENO;
    if (is_one_of(path, {"/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"})) return STDERR_FILENO;
    return std::nullopt;
}

std::string options_text(const UserOptions& options) {
    std::string warn = options.warn ? std::to_string(options.warn->percent) : "";
    if (options.warn && options.warn->signal) warn += fmt::format(":{}", *options.warn->signal);
    return fmt::format("{},{},{},{}", options.report ? fmt::format("{:d}", *options.report) : "",
                       options.interval ? fmt::format("{}ms", options.interval->count()) : "", warn,
                       options.report_file.value_or(""));
}

UserOptions parse_options_text(std::string_view text) {
    UserOptions options;
    if (const auto report = take_until(text, ','); !report.empty()) options.report = report == "1";
    options.interval = known(parse_interval_option(take_until(text, ',')));
    options.warn = known(parse_warn_option(take_until(text, ',')));
    if (!text.empty()) options.report_file = text;
    return options;
}

}  // namespace highwater
