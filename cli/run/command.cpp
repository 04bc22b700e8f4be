#include <fmt/core.h>

#include <algorithm>

#include "cli/jobs/running.hpp"
#include "cli/options.hpp"
#include "cli/run/child.hpp"
#include "cli/run/monitor.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::run {
namespace {

// A shell's statuses.
constexpr int cannot_run = 126;
constexpr int not_found = 127;

// If stderr is closed, the next file that we open would take its place, and be sent the report.
// These go when the command starts, so it finds the same ones closed.
void fill_standard_descriptors() {
    int number = 0;
    while (number >= 0 && number <= STDERR_FILENO) number = open("/dev/null", O_RDWR | O_CLOEXEC);
    close(number);
}

// Without a node in its name, the file is the first node's, as for --mem-report.
Result<std::optional<std::string>> record_file(const std::optional<std::string>& pattern,
                                               const Place& place) {
    if (!pattern || (place.node_index > 0 && !names_the_node(*pattern))) return std::nullopt;
    const bool names_user = pattern->find('u') != std::string::npos;
    const std::string path = expand_pattern(
        *pattern, {place.job, place.step, names_user ? cli::user_name(place.job.uid) : "",
                   place.node_index, place.tasks.empty() ? 0 : place.tasks.front()});
    if (path.empty() || path == "-") {
        return fail("-o needs a file's name, since stdout is the command's");
    }
    if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
        if (!S_ISREG(status.st_mode)) {
            return fail(path + " is not a regular file; give -o a file's name");
        }
        if (access(path.c_str(), W_OK) != 0) {
            return fail(fail_call("write", path).value().message + "; give -o another file");
        }
    }
    std::string draft = path + ".XXXXXX";
    if (const Descriptor file(mkostemp(draft.data(), O_CLOEXEC)); !file) {
        return fail(fail_call("write", path).value().message +
                    "; give -o a file in a folder that you can write");
    }
    unlink(draft.c_str());
    return path;
}

// The kernel kills the largest process, and beside a small one that fills a tmpfs that would be
// ours. A user cannot lower a score, so the command's is raised by just our size. Its unit is a
// thousandth of the limit.
int oom_bias(const Place& place) {
    constexpr Bytes own_size = mib(8);
    if (place.limit <= Bytes{}) return 0;
    return static_cast<int>(std::min(1000.0, 1 + 1000 * ratio(own_size, *place.limit)));
}

void tell(const Result<Report>& report, const std::optional<std::string>& file) {
    if (!report) {
        cli::complain("the command's memory was not measured: " + report.error().message);
        return;
    }
    if (report->text.empty()) return;

    // The file comes first, since a write to stderr can block.
    const auto saved = file ? cli::write_output(file, report->json) : Result<>();
    static_cast<void>(write_all(STDERR_FILENO, report->text, "stderr"));
    if (!saved) cli::complain(saved.error().message);
}

// Returns only if the command was not started.
Result<cli::Status> run_command(char* const* words, const std::optional<std::string>& output) {
    if (words[0] == nullptr) return fail("no command was given; see 'highwater run --help'");
    fill_standard_descriptors();
    const Place place = find_place();
    const auto file = record_file(output, place);
    if (!file) return fail(file.error());

    Child child;
    auto monitor = Monitor::join(place, output.value_or(""));
    if (const auto started = child.start(words, oom_bias(place)); !started) {
        cli::complain(started.error().message);
        _exit(started.error().code == ENOENT ? not_found : cannot_run);
    }
    const Outcome outcome =
        monitor ? child.wait(monitor->descriptor(), monitor->pid()) : child.wait(-1, 0);
    try {
        tell(monitor.and_then([&](Monitor& its) { return its.finish(outcome); }), *file);
    } catch (const std::exception& error) {
        cli::complain(error.what());
    }
    end_like(outcome.status);
}

}  // namespace
}  // namespace highwater::run

int highwater::cli::words_before_command(int count, const char* const* words) {
    if (count < 2 || std::string_view(words[1]) != "run") return count;
    int at = 2;
    while (at < count && words[at][0] == '-') {
        const std::string_view word = words[at++];
        if (word == "--") break;
        if (word == "-o" || word == "--output") ++at;
    }
    return std::min(at, count);
}

highwater::cli::Action highwater::cli::declare_run(CLI::App& command, char* const* words) {
    command.description("Run a command, and say how much memory it needed");
    command.footer(
        "The command and its arguments follow the options. The report goes to stderr, and the\n"
        "exit status is the command's. It needs no root and no plugin, in a job or outside one.\n\n"
        "Examples:\n"
        "  highwater run python3 train.py --epochs 3\n"
        "  srun highwater run -o memory-%j-%N.json -- ./solver");
    const auto output = std::make_shared<std::optional<std::string>>();
    add_text(command, "-o,--output", *output, "Also write the record; %j and the like expand")
        ->type_name("FILE");
    return [output, words] { return run::run_command(words, *output); };
}
