#include "cli/run/gpus.hpp"

#include "cli/run/descriptors.hpp"
#include "common/gpu/watch.hpp"

namespace highwater::run {
namespace {

// A watcher that hangs must hold none of our descriptors, or the task would wait for its report.
[[noreturn]] void become_gpu_watcher(const std::vector<Handover>& handovers) {
    std::vector<std::pair<int, int>> moves;
    moves.reserve(handovers.size());
    for (const auto& [file, number] : handovers) {
        moves.emplace_back(fcntl(file->get(), F_DUPFD, helper_progress + 1), number);
    }
    for (const auto& [from, to] : moves) dup3(from, to, O_CLOEXEC);
    close_all_but({helper_socket, helper_lifeline, helper_progress});
    for (int stream = 0; stream <= STDERR_FILENO; ++stream) open("/dev/null", O_RDWR);
    try {
        watch_gpus();
    } catch (const std::exception&) {
        _exit(1);  // its figures go stale
    }
    _exit(0);
}

Result<pid_t> fork_gpu_watcher(const std::vector<Handover>& handovers) {
    const pid_t child = fork();
    if (child < 0) return fail_call("start", "the process that watches the GPUs");
    if (child == 0) become_gpu_watcher(handovers);
    setpgid(child, child);
    return child;
}

}  // namespace

std::optional<GpuWatcher> start_gpu_watcher(const Place& place, pid_t task) {
    if (place.job.id != 0 && place.gpus.empty()) return std::nullopt;
    GpuWatch watch;
    watch.given = place.gpus;
    watch.job_id = place.job.id;
    watch.ancestor = task;
    return GpuWatcher(std::move(watch), task, fork_gpu_watcher);
}

}  // namespace highwater::run
