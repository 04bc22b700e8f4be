// Turns the commands' declarations into a parser, and their results into an exit status.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/command.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

void declare(CLI::App& parser, const Option& option) {
    if (option.names.starts_with('-') && option.value.empty()) {
        parser.add_flag(option.names, option.help);
        return;
    }
    CLI::Option* added = parser.add_option(option.names, CLI::callback_t{}, option.help);
    added->type_name(option.value)->required(option.required);
    if (option.many) added->expected(1, -1)->allow_extra_args()->take_all();
}

Result<> check_choice(const Option& option, const std::string& name, const std::string& value) {
    if (option.choices.empty() || std::ranges::count(option.choices, value) > 0) return {};
    return fail(name + " cannot be '" + value + "'; choose one of " + joined(option.choices, ", "));
}

Result<Arguments> collect(const CLI::App& parser, const Command& command) {
    Arguments arguments;
    for (const Option& option : command.options) {
        const std::string name = option.names.substr(option.names.rfind(',') + 1);
        const std::vector<std::string>& values = parser.get_option(name)->results();
        for (const std::string& value : values) {
            if (auto valid = check_choice(option, name, value); !valid) return fail(valid.error());
        }
        if (!values.empty()) arguments.given[name] = values;
    }
    return arguments;
}

Result<Status> dispatch(int count, const char* const* words) {
    CLI::App parser("How much memory did a Slurm job really need?\n", "highwater");
    parser.set_version_flag("-V,--version", "highwater " HIGHWATER_VERSION);
    parser.footer("Run 'highwater COMMAND --help' for examples, or 'man highwater'.");
    parser.require_subcommand(0, 1);

    const std::vector<Command> all = commands();
    for (const Command& command : all) {
        CLI::App* sub = parser.add_subcommand(command.name, command.summary);
        sub->footer("Examples:\n" + command.examples);
        for (const Option& option : command.options) declare(*sub, option);
    }

    try {
        parser.parse(count, words);
    } catch (const CLI::Success& request) {  // --help or --version
        parser.exit(request);
        return Status::fine;
    } catch (const CLI::ParseError& error) {
        const auto chosen = parser.get_subcommands();
        const std::string name = chosen.empty() ? "" : chosen.front()->get_name() + " ";
        return fail(std::string(error.what()) + "; see 'highwater " + name + "--help'");
    }

    for (const Command& command : all) {
        const CLI::App* sub = parser.get_subcommand(command.name);
        if (sub->parsed()) return collect(*sub, command).and_then(command.run);
    }
    return fail("no command was given; see 'highwater --help'");
}

}  // namespace
}  // namespace highwater::cli

int main(int count, char** words) {
    using namespace highwater::cli;
    try {
        const auto status =
            dispatch(count, words).and_then([](Status done) -> highwater::Result<Status> {
                return flush_output().map([done] { return done; });
            });
        if (status) return static_cast<int>(*status);
        complain(status.error().message);
    } catch (const std::exception& error) {
        complain(error.what());
    }
    return static_cast<int>(Status::error);
}
