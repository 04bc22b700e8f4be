#include "common/base/program.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

constexpr std::size_t longest_line = mib(16).count;
constexpr std::size_t kept_of_stderr = 4096;
constexpr std::size_t pipe_block_size = 65536;

struct Pipe {
    Descriptor read;
    Descriptor write;
};

Result<Pipe> make_pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("make", "a pipe");
    return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

std::vector<std::string> changed_environment(const std::vector<std::string>& changes) {
    const auto name_of = [](std::string_view entry) { return take_until(entry, '='); };
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    for (const std::string& change : changes) {
        std::erase_if(entries, [&](const auto& old) { return name_of(old) == name_of(change); });
        if (change.find('=') != std::string::npos) entries.push_back(change);
    }
    return entries;
}

std::vector<char*> pointers(std::vector<std::string>& words) {
    std::vector<char*> list;
    list.reserve(words.size() + 1);
    for (std::string& word : words) list.push_back(word.data());
    list.push_back(nullptr);
    return list;
}

// An ignored SIGCHLD is inherited across exec, and makes the kernel discard a child's exit status.
void stop_ignoring_children() {
    struct sigaction action {};
    sigaction(SIGCHLD, nullptr, &action);
    if (action.sa_handler == SIG_IGN) std::signal(SIGCHLD, SIG_DFL);
}

Result<pid_t> spawn(const Program& program, const Descriptor& out, const Descriptor& err) {
    stop_ignoring_children();
    std::vector<std::string> words = program.words;
    std::vector<std::string> entries = changed_environment(program.environment);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid = 0;
    const int error = posix_spawnp(&pid, words.front().c_str(), &actions, nullptr,
                                   pointers(words).data(), pointers(entries).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return fail_call("run", words.front(), error);
    return pid;
}

// Appends what has arrived, and at the end of the stream takes it out of the poll. Returns the
// count of bytes.
std::size_t receive(pollfd& stream, std::string& text) {
    if (stream.revents == 0) return 0;
    std::array<char, pipe_block_size>
        block;  // not cleared, which would cost more than a short read
    const ssize_t length = read(stream.fd, block.data(), block.size());
    if (length > 0) text.append(block.data(), static_cast<std::size_t>(length));
    if (length == 0 || (length < 0 && errno != EINTR)) stream.fd = -1;
    return length > 0 ? static_cast<std::size_t>(length) : 0;
}

// A program writes a few KiB at a time, and waking for each write can cost more than parsing it.
// So once much has come, the pipe is widened, and is left to fill whenever it has run dry.
class BulkPace {
public:
    void after_read(const pollfd& stream, std::size_t length) {
        constexpr std::size_t bulk = mib(1).count;
        constexpr int fill_milliseconds = 4;
        total_ += length;
        if (total_ >= bulk && total_ - length < bulk) {
            widened_ = fcntl(stream.fd, F_SETPIPE_SZ, static_cast<int>(bulk)) > 0;
        }
        if (widened_ && length > 0 && length < pipe_block_size) poll(nullptr, 0, fill_milliseconds);
    }

private:
    std::size_t total_ = 0;
    bool widened_ = false;
};

void hand_over_lines(std::string& pending, const std::function<void(std::string_view)>& take) {
    const std::size_t whole = pending.rfind('\n') + 1;
    for (std::string_view lines(pending.data(), whole); !lines.empty();) {
        take(take_until(lines, '\n'));
    }
    pending.erase(0, whole);
}

Result<> outcome_of(const std::string& name, int status, std::string_view errors) {
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return {};
    const auto lines = split(trim(errors), '\n');
    if (!lines.empty()) return fail(fmt::format("{} failed with \"{}\"", name, lines.back()));
    if (WIFSIGNALED(status)) {
        return fail(fmt::format("{} was killed by signal {}", name, WTERMSIG(status)));
    }
    return fail(fmt::format("{} failed with status {}", name, WEXITSTATUS(status)));
}

// A process in uninterruptible sleep outlives even SIGKILL, so the wait is short.
void kill_and_reap(pid_t pid) {
    kill(pid, SIGKILL);
    for (int tries = 0; tries < 50 && waitpid(pid, nullptr, WNOHANG) == 0; ++tries) {
        poll(nullptr, 0, 10);
    }
}

}  // namespace

Result<> for_each_line(const Program& program, const std::function<void(std::string_view)>& take) {
    auto out = make_pipe();
    auto err = make_pipe();
    if (!out || !err) return fail(out ? err.error() : out.error());
    const auto pid = spawn(program, out->write, err->write);
    if (!pid) return fail(pid.error());
    out->write = {};
    err->write = {};

    const std::string& name = program.words.front();
    const auto deadline = Clock::now() + program.time_limit;
    std::array<pollfd, 2> streams{{{out->read.get(), POLLIN, 0}, {err->read.get(), POLLIN, 0}}};
    std::string pending;
    std::string errors;
    BulkPace pace;
    while (Clock::now() < deadline && pending.size() <= longest_line) {
        const bool closed = streams[0].fd < 0 && streams[1].fd < 0;
        int status = 0;
        const pid_t ended = closed ? waitpid(*pid, &status, WNOHANG) : 0;
        if (ended < 0) return fail_call("learn the exit status of", name);
        if (ended > 0) {
            if (!pending.empty()) take(pending);
            return outcome_of(name, status, errors);
        }
        if (poll(streams.data(), streams.size(), closed ? 1 : 100) <= 0) continue;
        pace.after_read(streams[0], receive(streams[0], pending));
        receive(streams[1], errors);
        hand_over_lines(pending, take);
        if (errors.size() > kept_of_stderr) errors.erase(0, errors.size() - kept_of_stderr);
    }

    kill_and_reap(*pid);
    if (pending.size() > longest_line) return fail_call("read the output of", name, EFBIG);
    return fail(
        Error{fmt::format("{} did not answer within {}", name, duration_text(program.time_limit)),
              ETIMEDOUT});
}

Result<std::vector<std::string>> output_lines(const Program& program) {
    std::vector<std::string> lines;
    const auto ran =
        for_each_line(program, [&](std::string_view line) { lines.emplace_back(line); });
    if (!ran) return fail(ran.error());
    return lines;
}

std::optional<std::string> find_program(std::string_view name) {
    const std::string folders = environment("PATH").value_or(default_path);
    for (const std::string_view folder : split(folders, ':')) {
        std::error_code missing;
        const auto file = std::filesystem::canonical(fmt::format("{}/{}", folder, name), missing);
        if (!missing && access(file.c_str(), X_OK) == 0) return file.string();
    }
    return std::nullopt;
}

}  // namespace highwater
