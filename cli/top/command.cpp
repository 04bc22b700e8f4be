#include <thread>

#include "cli/slurm/site.hpp"
#include "cli/subcommands.hpp"
#include "cli/top/board.hpp"
#include "cli/top/screen.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

Result<> refresh(Board& board, const Node& node) {
    return running_jobs(node).map(
        [&](std::vector<RunningJob> jobs) { board.update(std::move(jobs)); });
}

std::string no_jobs(const Node& node) {
    return node.viewer == 0 ? "no job is running on this node" : "you have no job on this node";
}

// A trend takes two readings.
Result<> print_once(const Node& node, Milliseconds interval) {
    Board board;
    auto read = refresh(board, node);
    if (read && !board.empty()) {
        std::this_thread::sleep_for(interval);
        read = refresh(board, node);
    }
    if (!read) return read;
    Terminal terminal = standard_output();
    terminal.rows = std::numeric_limits<std::size_t>::max();
    print_lines(board.lines(terminal));
    if (board.empty() && terminal.interactive) print(no_jobs(node) + "\n");
    return {};
}

Result<> watch(const Node& node, Milliseconds interval) {
    const Screen screen;
    Board board;
    do {
        if (auto read = refresh(board, node); !read) return read;
        auto lines = board.lines(standard_output());
        if (board.empty()) lines.push_back(no_jobs(node) + "; q quits");
        if (auto drawn = Screen::draw(lines); !drawn) return drawn;
    } while (screen.wait(interval));
    return {};
}

Result<Status> run_top(const Arguments& arguments) {
    const std::string text = arguments.value("--interval").value_or("1s");
    const auto interval = parse_duration(text);
    if (!interval || *interval < 100ms || *interval > 1h) {
        return fail("--interval cannot be '" + text + "'; give a time from 100ms to 1h");
    }
    const Node node = Node::here(settings_here(arguments).dir);
    const bool once = arguments.has("--once") || !standard_output().interactive;
    return (once ? print_once : watch)(node, *interval).map([] { return Status::fine; });
}

}  // namespace

Command top_command() {
    return {"top",
            "The jobs on this node, live, with those nearest to their limits first",
            {{"-d,--interval", "TIME", "Time between readings (default 1s)"},
             {"--once", "", "Print one table and exit, as into a pipe"},
             dir_option()},
            "  highwater top                 # q quits\n"
            "  ssh node17 highwater top      # one table",
            run_top};
}

}  // namespace highwater::cli
