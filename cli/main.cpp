// Parses the command line, runs the command, and turns its result into an exit status.
#include <map>

#include "cli/command.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

// Slurm gives an Epilog and a health check no PATH, and cron's seldom has a Slurm outside /usr.
void add_slurm_to_path() {
    const std::string prefix = HIGHWATER_SLURM_PREFIX;
    if (prefix == "/usr") return;
    const std::string path = environment("PATH").value_or(default_path);
    setenv("PATH", (path + ":" + prefix + "/bin:" + prefix + "/sbin").c_str(), 1);
}

Result<Status> dispatch(int count, char* const* words) {
    CLI::App parser("How much memory did a Slurm job really need?\n", "highwater");
    parser.set_version_flag("-V,--version", "highwater " HIGHWATER_VERSION);
    parser.footer("Run 'highwater COMMAND --help' for examples, or 'man highwater'.");
    parser.require_subcommand(0, 1);

    std::map<std::string, Action> actions;
    const auto add = [&](const std::string& name, Action (*declare)(CLI::App&)) {
        actions[name] = declare(*parser.add_subcommand(name));
    };
    const int own_words = words_before_command(count, words);
    actions["run"] = declare_run(*parser.add_subcommand("run"), words + own_words);
    add("show", declare_show);
    add("top", declare_top);
    add("plot", declare_plot);
    add("backtest", declare_backtest);
    add("advise", declare_advise);
    add("waste", declare_waste);
    add("metrics", declare_metrics);
    add("cgroups", declare_cgroups);
    add("leak", declare_leak);
    add("doctor", declare_doctor);

    try {
        const bool ends_with_dashes = own_words > 2 && std::string_view(words[1]) == "run" &&
                                      std::string_view(words[own_words - 1]) == "--";
        parser.parse(ends_with_dashes ? own_words - 1 : own_words, words);
    } catch (const CLI::Success& request) {  // --help or --version
        parser.exit(request);
        return Status::fine;
    } catch (const CLI::ValidationError& error) {  // a bad value; the message names the cure
        return fail(error.what());
    } catch (const CLI::ParseError& error) {
        const auto chosen = parser.get_subcommands();
        if (chosen.empty() && count > 1 && *words[1] != '-') {
            return fail("there is no command '" + shortened(words[1], 40, Charset::utf8) +
                        "'; 'highwater --help' lists them");
        }
        const std::string name = chosen.empty() ? "" : chosen.front()->get_name() + " ";
        return fail(std::string(error.what()) + "; see 'highwater " + name + "--help'");
    }

    const auto chosen = parser.get_subcommands();
    if (chosen.empty()) return fail("no command was given; see 'highwater --help'");
    const std::string name = chosen.front()->get_name();
    if (name != "run") add_slurm_to_path();  // a command inherits our environment
    return actions.at(name)();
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
