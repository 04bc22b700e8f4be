#include "common/sample/helper_process.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/sample/wire.hpp"

namespace highwater {
namespace {

constexpr Milliseconds write_patience = 2s;

// The descriptors that a child is given must not sit on the numbers that they will get.
Descriptor out_of_the_way(const Descriptor& file) {
    return Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, helper_progress + 1));
}

// posix_spawn copies no page tables and runs none of the fork handlers in slurmstepd.
Result<pid_t> spawn(const HelperProgram& program, std::string role,
                    std::initializer_list<std::pair<const Descriptor*, int>> given) {
    if (!program.file()) return fail(program.file().error());
    const Descriptor executable = out_of_the_way(*program.file());
    const std::string through_proc = fmt::format("/proc/self/fd/{}", executable.get());

    std::string name = program.path();
    std::string version = HIGHWATER_VERSION;
    std::string parent = std::to_string(getpid());
    const std::array<char*, 5> arguments{name.data(), role.data(), version.data(), parent.data()};
    const std::array<char*, 1> no_environment{};
    std::vector<Descriptor> moved;
    moved.reserve(given.size());

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const auto& [file, number] : given) {
        moved.push_back(out_of_the_way(*file));
        posix_spawn_file_actions_adddup2(&actions, moved.back().get(), number);
    }

    // Until it has left the step's cgroup, the helper is sent the signals meant for the tasks.
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    pid_t pid = 0;
    const int error = posix_spawn(&pid, through_proc.c_str(), &actions, &attributes,
                                  arguments.data(), no_environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return fail_call("run", program.path(), error);
    return pid;
}

// Closing a pipe's write end signals the owner of its read end. With SIGKILL as that signal, the
// helper dies with slurmstepd even if it is stopped or asleep on a lock, and is no child of it.
bool arm_lifeline(const Descriptor& read_end, pid_t group) {
    return fcntl(read_end.get(), F_SETOWN, -group) == 0 &&
           fcntl(read_end.get(), F_SETSIG, SIGKILL) == 0 &&
           fcntl(read_end.get(), F_SETFL, O_ASYNC) == 0;
}

Result<HelperProcess> start_writer(const HelperProgram& program, const std::string& frame) {
    auto helper = HelperProcess::start(program, HelperProcess::Role::write);
    if (!helper) return helper;
    helper->send(frame);
    if (helper->receive(Clock::now() + helper_start_patience)) return helper;
    if (helper->gone()) return fail(Error{program.path() + " ended as it started", ESRCH});
    return fail(Error{"the node is too busy to start a writer in time", ETIMEDOUT});
}

}  // namespace

HelperProgram::HelperProgram(std::string path)
    : path_(std::move(path)), file_(open_file(path_, O_PATH)) {}

Result<HelperProcess> HelperProcess::start(const HelperProgram& program, Role role) {
    HelperProcess helper;
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_call("make a socket for", program.path());
    }
    helper.socket_ = Descriptor(ends[0]);
    const Descriptor socket(ends[1]);

    Descriptor lifeline;
    if (role == Role::watch) {
        if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("make a pipe for", program.path());
        lifeline = Descriptor(ends[0]);
        helper.lifeline_ = Descriptor(ends[1]);
        helper.progress_ = Descriptor(memfd_create("highwater-progress", MFD_CLOEXEC));
        if (!helper.progress_) return fail_call("share memory with", program.path());
    }

    const auto pid = role == Role::write ? spawn(program, "write", {{&socket, helper_socket}})
                                         : spawn(program, "watch",
                                                 {{&socket, helper_socket},
                                                  {&lifeline, helper_lifeline},
                                                  {&helper.progress_, helper_progress}});
    if (!pid) return fail(pid.error());
    helper.starter_ = *pid;
    if (lifeline && !arm_lifeline(lifeline, *pid)) return fail_call("hold on to", program.path());
    return helper;
}

void HelperProcess::send(const std::string& frame) {
    unsent_ += frame;
    send_some();
}

void HelperProcess::send_some() {
    if (unsent_.empty()) return;
    const ssize_t sent =
        ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
        unsent_ = unsent_.substr(static_cast<std::size_t>(sent));
        unsent_.shrink_to_fit();
    } else if (errno != EAGAIN && errno != EINTR) {
        gone_ = true;
    }
}

void HelperProcess::receive_some() {
    std::array<char, 16384> block{};
    ssize_t length = 0;
    do {
        length = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
        if (length > 0) received_.append(block.data(), static_cast<std::size_t>(length));
    } while (length == static_cast<ssize_t>(block.size()));
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR)) gone_ = true;

    // The process that we started has forked the real helper and ended. slurmstepd's main thread
    // reaps any child, so it may have been first.
    if (starter_ != 0 && waitpid(starter_, nullptr, WNOHANG) != 0) starter_ = 0;
}

std::optional<std::string> HelperProcess::receive(Clock::time_point deadline) {
    while (true) {
        send_some();
        receive_some();
        if (auto frame = wire::next_frame(received_)) return frame;
        const auto left = std::chrono::ceil<Milliseconds>(deadline - Clock::now());
        if (gone_ || left <= 0ms) return std::nullopt;
        pollfd watched = awaited();
        poll(&watched, 1, static_cast<int>(left.count()));
    }
}

ScanProgress HelperProcess::progress() const {
    ScanProgress progress;
    return pread(progress_.get(), &progress, sizeof progress, 0) > 0 ? progress : ScanProgress{};
}

pollfd HelperProcess::awaited() const {
    return {socket_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

Result<std::string> write_through_helper(const HelperProgram& program, const std::string& frame) {
    // Until it has left the step's cgroup, a helper is hit by any SIGKILL meant for the step.
    auto helper = start_writer(program, frame);
    if (!helper && helper.error().code == ESRCH) helper = start_writer(program, frame);
    if (!helper) return fail(helper.error());

    const auto answer = helper->receive(Clock::now() + write_patience);
    if (!answer && !helper->gone()) {
        return fail(Error{"the file system did not answer in time", ETIMEDOUT});
    }
    auto written = wire::read<Written>(answer.value_or(""));
    if (!written) return fail(program.path() + " ended without an answer");
    if (!written->error.empty()) return fail(written->error);
    return std::move(written->record);
}

}  // namespace highwater
