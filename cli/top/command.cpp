#include <thread>

#include "cli/node/job_cgroups.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/top/job_table.hpp"
#include "cli/top/screen.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

Result<> refresh(JobTable& table, const Node& node) {
    return running_jobs(node).map(
        [&](std::vector<RunningJob> jobs) { table.update(std::move(jobs)); });
}

std::string no_jobs(const Node& node) {
    return node.viewer == 0 ? "no job is running on this node" : "you have no job on this node";
}

// A trend takes two readings.
Result<JobTable> read_twice(const Node& node, Milliseconds interval) {
    JobTable table;
    auto read = refresh(table, node);
    if (read && !table.empty()) {
        std::this_thread::sleep_for(interval);
        read = refresh(table, node);
    }
    return read.map([&] { return std::move(table); });
}

Result<> print_json(const Node& node, Milliseconds interval) {
    return read_twice(node, interval).map([](const JobTable& table) { print(table.as_json()); });
}

Result<> print_once(const Node& node, Milliseconds interval) {
    return read_twice(node, interval).map([&](const JobTable& table) {
        Terminal terminal = standard_output();
        terminal.rows = std::numeric_limits<std::size_t>::max();
        print_lines(table.lines(terminal));
        if (table.empty() && terminal.interactive) print(no_jobs(node) + "\n");
    });
}

Result<> watch(const Node& node, Milliseconds interval) {
    const Screen screen;
    JobTable table;
    do {
        if (auto read = refresh(table, node); !read) return read;
        auto lines = table.lines(standard_output());
        if (table.empty()) lines.push_back(no_jobs(node) + "; q quits");
        if (auto drawn = Screen::draw(lines); !drawn) return drawn;
    } while (screen.wait(interval));
    return {};
}

struct TopOptions {
    Milliseconds interval = 1s;
    bool once = false;
    std::string format = "text";
    std::optional<std::string> dir;
};

std::optional<Milliseconds> parse_refresh(std::string_view text) {
    const auto interval = parse_duration(text);
    return interval >= 100ms && interval <= 1h ? interval : std::nullopt;
}

Result<Status> run_top(const TopOptions& options) {
    const Node node = Node::here(state_folder(options.dir));
    const auto visible = cgroups::check_visible(cgroups::mounted_hierarchies(), ProcessTable());
    if (!visible) complain("jobs may be missing, as " + visible.error().message);
    auto* show = options.once || !standard_output().interactive ? print_once : watch;
    if (options.format == "json") show = print_json;
    return show(node, options.interval).map([] { return Status::fine; });
}

}  // namespace

Action declare_top(CLI::App& command) {
    command.description("The jobs on this node, live, with those nearest to their limits first");
    command.footer(
        "Examples:\n"
        "  highwater top                 # q quits\n"
        "  ssh node17 highwater top      # one table");
    const auto options = std::make_shared<TopOptions>();
    add_parsed(command, "-d,--interval", options->interval, "Time between readings (default 1s)",
               parse_refresh, "give a time from 100ms to 1h")
        ->type_name("TIME");
    command.add_flag("--once", options->once, "Print one table and exit, as into a pipe");
    add_format(command, options->format);
    add_dir(command, options->dir);
    return [options] { return run_top(*options); };
}

}  // namespace highwater::cli
