#include "common/sampler/helper_process.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/base/runnable.hpp"
#include "common/sampler/wire.hpp"

namespace highwater {
namespace {

constexpr Milliseconds write_patience = 2s;
constexpr Milliseconds busy_node_patience = 20s;

// Closing a pipe's write end signals the owner of its read end. With SIGKILL as that signal, the
// helper dies with slurmstepd even if it is stopped or asleep on a lock, and is no child of it.
bool arm_lifeline(const Descriptor& read_end, pid_t group) {
    return fcntl(read_end.get(), F_SETOWN, -group) == 0 &&
           fcntl(read_end.get(), F_SETSIG, SIGKILL) == 0 &&
           fcntl(read_end.get(), F_SETFL, O_ASYNC) == 0;
}

// Waits for a writer's answer. Time in which the writer is runnable, or queued behind others that
// are, is no sign of a fault, and counts only towards the longer limit.
Result<std::string> await_answer(const HelperProgram& program, HelperProcess& writer) {
    constexpr Milliseconds tick = 250ms;
    const auto give_up_at = Clock::now() + busy_node_patience;
    bool started = false;
    Milliseconds stalled{};
    while (Clock::now() < give_up_at) {
        if (auto frame = writer.receive(Clock::now() + tick)) {
            if (!wire::read<Ready>(*frame)) return std::move(*frame);
            started = true;
            stalled = {};
        } else if (writer.gone()) {
            return fail(started ? Error{program.path() + " ended without an answer"}
                                : Error{program.path() + " ended as it started", ESRCH});
        } else if (!is_runnable(writer.pid())) {
            stalled += tick;
        }
        if (stalled >= (started ? write_patience : helper_start_patience)) {
            return fail(Error{started ? "the file system did not answer in time"
                                      : program.path() + " did not start in time",
                              ETIMEDOUT});
        }
    }
    if (writer.has_unsent()) return fail("the node is too busy to start a writer in time");
    return fail(Error{"the node is busy, and the writing goes on", EINPROGRESS});
}

Result<std::string> ask_writer(const HelperProgram& program, const std::string& frame) {
    auto writer = HelperProcess::start(program, HelperProcess::Role::write);
    if (!writer) return fail(writer.error());
    writer->send(frame);
    return await_answer(program, *writer);
}

}  // namespace

HelperProgram::HelperProgram(std::string path)
    : path_(std::move(path)), file_(open_file(path_, O_PATH)) {}

HelperProcess::Launcher launcher_of(const HelperProgram& program, const char* role) {
    return [&program, role](const std::vector<Handover>& handovers) {
        return program.file().and_then([&](const Descriptor& file) {
            return start_orphan(file,
                                {program.path(), role, HIGHWATER_VERSION, std::to_string(getpid())},
                                handovers);
        });
    };
}

Result<HelperProcess> HelperProcess::start(const HelperProgram& program, Role role) {
    return start(launcher_of(program, role == Role::write ? "write" : "watch"), role);
}

Result<HelperProcess> HelperProcess::start(const Launcher& launcher, Role role) {
    constexpr const char* name = "highwater-helper";
    HelperProcess helper;
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_call("make a socket for", name);
    }
    helper.socket_ = Descriptor(ends[0]);
    const Descriptor socket(ends[1]);

    Descriptor lifeline;
    std::vector<Handover> handovers{{&socket, helper_socket}};
    if (role == Role::watch) {
        if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("make a pipe for", name);
        lifeline = Descriptor(ends[0]);
        helper.lifeline_ = Descriptor(ends[1]);
        helper.progress_ = Descriptor(memfd_create("highwater-progress", MFD_CLOEXEC));
        if (!helper.progress_) return fail_call("share memory with", name);
        handovers.emplace_back(&lifeline, helper_lifeline);
        handovers.emplace_back(&helper.progress_, helper_progress);
    }

    const auto pid = launcher(handovers);
    if (!pid) return fail(pid.error());
    helper.pid_ = *pid;
    if (lifeline && !arm_lifeline(lifeline, *pid)) return fail_call("hold on to", name);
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

std::optional<ScanProgress> HelperProcess::progress() const {
    ScanProgress progress;
    if (pread(progress_.get(), &progress, sizeof progress, 0) <= 0) return std::nullopt;
    return progress;
}

pollfd HelperProcess::awaited() const {
    return {socket_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

Result<std::string> write_through_helper(const HelperProgram& program, const std::string& frame) {
    // Until it has left the step's cgroup, a helper is hit by any SIGKILL meant for the step.
    auto answer = ask_writer(program, frame);
    if (!answer && answer.error().code == ESRCH) answer = ask_writer(program, frame);
    if (!answer) return answer;

    auto written = wire::read<Written>(*answer);
    if (!written) return fail(program.path() + " ended without an answer");
    if (!written->error.empty()) return fail(written->error);
    return std::move(written->record);
}

}  // namespace highwater
