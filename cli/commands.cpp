#include "cli/health/commands.hpp"
#include "cli/subcommands.hpp"

namespace highwater::cli {

std::vector<Command> commands() {
    return {show_command(),    top_command(),     plot_command(), advise_command(),
            metrics_command(), cgroups_command(), leak_command(), doctor_command()};
}

}  // namespace highwater::cli
