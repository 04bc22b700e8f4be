// highwater-helper does for slurmstepd what could hang it: reading /proc/PID, and writing files.
// It is started by the plugins, as "highwater-helper watch|write VERSION STEPD_PID".

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "common/advice/suggestion.hpp"
#include "common/base/text.hpp"
#include "common/kernel/detach.hpp"
#include "common/sampler/protocol.hpp"
#include "common/sampler/wire.hpp"
#include "common/store/archive.hpp"
#include "common/store/expiry.hpp"
#include "common/store/history_upkeep.hpp"
#include "common/store/history_writer.hpp"
#include "common/store/spool.hpp"
#include "common/store/user_file.hpp"
#include "common/store/writer.hpp"
#include "helper/scanner.hpp"

namespace highwater {
namespace {

// Writers that wait on a dead file system must not pile up, where the kernel lets them be killed.
constexpr unsigned longest_write_seconds = 300;

std::optional<std::string> next_request() {
    static std::string received;
    std::array<char, 16384> block{};
    while (true) {
        if (auto frame = wire::next_frame(received)) return frame;
        const ssize_t length = read(helper_socket, block.data(), block.size());
        if (length <= 0) return std::nullopt;
        received.append(block.data(), static_cast<std::size_t>(length));
    }
}

// If slurmstepd has stopped waiting, there is nobody to tell.
template <class Message>
void answer(const Message& message) {
    static_cast<void>(write_all(helper_socket, wire::frame(message), "the answer"));
}

void answer_with(const Result<>& result) {
    answer(Written{result ? "" : result.error().message, ""});
}

// A child does the writing, one at a time, so that a frozen state folder does not stop the scans.
// A failure is left for the step's last write to report.
void save_checkpoint(const SaveStep& checkpoint) {
    if (waitpid(-1, nullptr, WNOHANG) == 0 || fork() != 0) return;
    close(helper_socket);
    _exit(save_step(checkpoint) ? 0 : 1);
}

void watch(pid_t stepd) {
    std::signal(SIGCHLD, SIG_IGN);  // a writer that has ended leaves no zombie
    Scanner scanner(helper_progress, stepd);
    while (const auto request = next_request()) {
        if (const auto scan = wire::read<ScanRequest>(*request)) answer(scanner.scan(*scan));
        if (const auto checkpoint = wire::read<SaveStep>(*request)) save_checkpoint(*checkpoint);
    }
}

// A process of its own sees to the history, so that it and the archive never wait for each other.
void deliver(const CloseJob& job) {
    if (!job.history.empty() && fork() == 0) {
        alarm(longest_write_seconds);
        if (drain_history_spool(job)) tidy_history(job);
    } else if (!job.archive.empty()) {
        drain_spool(job.dir, job.archive, job.node);
    }
}

void write_once() {
    alarm(longest_write_seconds);
    const std::string request = next_request().value_or("");
    answer(Ready{});
    const auto still_queued = [] { answer(Ready{}); };
    if (const auto step = wire::read<SaveStep>(request)) {
        const auto job = save_step(*step, still_queued);
        answer(job ? Written{"", *job} : Written{job.error().message, ""});
    } else if (const auto file = wire::read<WriteForUser>(request)) {
        answer_with(write_as_user(*file));
    } else if (const auto job = wire::read<CloseJob>(request)) {
        // The Epilog waits for the answer, and not for the housekeeping after it.
        const auto closed = close_job(*job, still_queued, to_epilog_json);
        const auto delivered = take_archive_error(job->dir).and_then(
            [&] { return take_spool_error(job->dir, layout::history_spool); });
        answer_with(closed || !a_step_was_saved(*job) ? delivered : closed);
        expire(job->dir, job->keep);
        deliver(*job);
    }
}

}  // namespace
}  // namespace highwater

int main(int count, char** arguments) try {
    using namespace highwater;
    const std::string_view role = count == 4 ? arguments[1] : "";
    if ((role != "watch" && role != "write") ||
        arguments[2] != std::string_view(HIGHWATER_VERSION)) {
        std::fputs("highwater-helper " HIGHWATER_VERSION
                   " is run by the plugins of that version.\n",
                   stderr);
        return 2;
    }
    if (!detach(role == "watch" ? helper_progress : helper_socket)) return 1;
    role == "watch" ? watch(parse_number<pid_t>(arguments[3]).value_or(0)) : write_once();
    return 0;
} catch (const std::exception&) {
    return 1;  // slurmstepd sees the socket close, and logs that
}
