#include "plugins/spank/command_line.hpp"

#include "plugins/barrier.hpp"

namespace highwater {
namespace {

template <class T>
Result<> store(std::optional<T>& option, Result<T> parsed) {
    return parsed.map([&](T value) { option = std::move(value); });
}

// A bad value stops the submission. On a node it is passed over, since it must not fail a job.
int on_option(int option, const char* value, int remote) noexcept {
    int status = 0;
    catch_exceptions("an option", [&] {
        const auto taken = apply_option(user_options(), static_cast<Option>(option),
                                        value != nullptr ? value : "");
        if (taken || remote != 0) return;
        slurm_error("%s", taken.error().message.c_str());
        status = -1;
    });
    return status;
}

}  // namespace

Result<> apply_option(UserOptions& options, Option option, std::string_view value) {
    if (option == Option::warn) return store(options.warn, parse_warn_option(value));
    if (option == Option::interval) return store(options.interval, parse_interval_option(value));
    if (option == Option::retry) return apply_retry_option(submission().retry, value);
    if (option == Option::sizing) {
        return parse_auto_option(value).map([](AutoSizing how) { submission().sizing = how; });
    }
    return apply_report_option(options, value);
}

// Not destroyed at exit, when Slurm's threads may still be running.
UserOptions& user_options() {
    static auto* const options = new UserOptions;
    return *options;
}

void register_options(spank_t spank) {
    struct Text {
        std::string name, value, help;
    };
    constexpr int required = 1;
    constexpr int optional = 2;
    const auto add = [&](Option option, int takes_value, Text text) {
        spank_option described{text.name.data(), text.value.data(),        text.help.data(),
                               takes_value,      static_cast<int>(option), on_option};
        spank_option_register(spank, &described);  // which copies it
    };
    add(Option::report, optional,
        {"mem-report", "FILE|no",
         "report the memory needed at the end; with FILE, save it there as JSON"});
    add(Option::warn, required,
        {"mem-warn", "PERCENT[:SIGNAL]",
         "warn, and signal, once the need passes this share of the limit"});
    add(Option::interval, required,
        {"mem-interval", "TIME", "sample memory at least this often, such as 100ms"});
    add(Option::retry, optional,
        {"mem-retry", "MAX|no", "after an out-of-memory kill, run again with more, up to MAX"});
    add(Option::sizing, optional,
        {"mem-auto", "no|no-retry", "lower the request to what earlier runs of this name needed"});
}

}  // namespace highwater
