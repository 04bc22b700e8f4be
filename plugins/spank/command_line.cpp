#include "plugins/spank/command_line.hpp"

#include "plugins/barrier.hpp"

namespace highwater {
namespace {

enum Option : int { report, warn, interval };

template <class T>
Result<> store(std::optional<T>& option, Result<T> parsed) {
    return parsed.map([&](T value) { option = std::move(value); });
}

Result<> take_option(int option, std::string_view value) {
    UserOptions& options = user_options();
    if (option == warn) return store(options.warn, parse_warn_option(value));
    if (option == interval) return store(options.interval, parse_interval_option(value));

    // On its way to the node, a missing value can be printed as a null pointer.
    if (!value.empty() && value != "(null)")
        return store(options.report_file, parse_report_file(value));
    options.report = true;
    return {};
}

// A bad value stops the submission. On a node it is passed over, since it must not fail a job.
int on_option(int option, const char* value, int remote) noexcept {
    int status = 0;
    catch_exceptions("an option", [&] {
        const auto taken = take_option(option, value != nullptr ? value : "");
        if (taken || remote != 0) return;
        slurm_error("%s", taken.error().message.c_str());
        status = -1;
    });
    return status;
}

}  // namespace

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
        spank_option described{text.name.data(), text.value.data(), text.help.data(), takes_value,
                               option,           on_option};
        spank_option_register(spank, &described);  // which copies it
    };
    add(report, optional,
        {"mem-report", "FILE",
         "report the memory needed at the end; with FILE, save it there as JSON"});
    add(warn, required,
        {"mem-warn", "PERCENT[:SIGNAL]",
         "warn, and signal, once the need passes this share of the limit"});
    add(interval, required,
        {"mem-interval", "TIME", "sample memory at least this often, such as 100ms"});
}

}  // namespace highwater
