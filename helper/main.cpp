// highwater-helper does for slurmstepd what could hang it: reading /proc/PID, writing files, and
// calling a GPU's driver. The plugins start it as "highwater-helper ROLE VERSION STEPD_PID".

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>

#include "common/advice/suggestion.hpp"
#include "common/base/text.hpp"
#include "common/gpu/watch.hpp"
#include "common/kernel/detach.hpp"
#include "common/sampler/helper_socket.hpp"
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
    if ((role != "watch" && role != "write" && role != "gpus") ||
        arguments[2] != std::string_view(HIGHWATER_VERSION)) {
        std::fputs("highwater-helper " HIGHWATER_VERSION
                   " is run by the plugins of that version.\n",
                   stderr);
        return 2;
    }
    if (!detach(role == "write" ? helper_socket : helper_progress)) return 1;
    if (role == "watch") watch(parse_number<pid_t>(arguments[3]).value_or(0));
    if (role == "write") write_once();
    if (role == "gpus") watch_gpus();
    return 0;
} catch (const std::exception&) {
    return 1;  // slurmstepd sees the socket close, and logs that
}
