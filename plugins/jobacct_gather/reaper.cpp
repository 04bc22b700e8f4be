#include "plugins/jobacct_gather/reaper.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace highwater {
namespace {

Microseconds duration_of(const timeval& time) {
    return std::chrono::seconds(time.tv_sec) + Microseconds(time.tv_usec);
}

std::optional<IoCounts> read_io(ControlFile& file) {
    return parse_process_io(file.read().value_or(""));
}

// Our helpers are started without fork().
std::uint64_t forks_so_far() {
    static std::atomic<std::uint64_t> forks = 0;
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { ++forks; }, nullptr, nullptr);
    return forks;
}

}  // namespace

Reaper::Reaper()
    : children_(fmt::format("/proc/self/task/{}/children", getpid())),
      reaped_(all_reaped()),
      forks_seen_(forks_so_far()) {}

// The list of children spares asking after each one. It is not in every kernel, and can skip one.
std::vector<pid_t> Reaper::missing(const std::vector<pid_t>& processes) {
    const auto children = parse_pids(children_.read().value_or(""));
    std::vector<pid_t> gone;
    for (const pid_t pid : processes) {
        if (pid <= 0 || std::ranges::binary_search(children, pid)) continue;
        if (kill(pid, 0) != 0 && errno == ESRCH) gone.push_back(pid);
    }
    return gone;
}

ReapedUsage Reaper::all_reaped() {
    rusage children{};
    getrusage(RUSAGE_CHILDREN, &children);
    ReapedUsage all{{duration_of(children.ru_utime), duration_of(children.ru_stime)},
                    static_cast<std::uint64_t>(children.ru_majflt),
                    read_io(process_io_)};

    if (all.io) all.io = *all.io - io_of_live_threads();
    return all;
}

// Threads that have ended leave a few hundred bytes each in the process's sum.
IoCounts Reaper::io_of_live_threads() {
    const std::string threads = "/proc/self/task/";
    const auto add_up = [&] {
        std::pair<IoCounts, std::size_t> sum_and_count;
        for (ControlFile& file : thread_io_) {
            const auto io = read_io(file);
            if (io) sum_and_count = {sum_and_count.first + *io, sum_and_count.second + 1};
        }
        return sum_and_count;
    };

    // The folder has a link for each thread, and two more.
    struct stat folder {};
    const auto [sum, count] = add_up();
    if (stat(threads.c_str(), &folder) == 0 && folder.st_nlink == count + 2) return sum;

    thread_io_.clear();
    for (const auto& thread : names_in(threads)) thread_io_.emplace_back(threads + thread + "/io");
    return add_up().first;
}

void Reaper::skip_other_children() {
    if (forks_seen_ != forks_so_far()) newly_reaped();
}

std::optional<ReapedUsage> Reaper::newly_reaped() {
    const ReapedUsage before = std::exchange(reaped_, all_reaped());
    const std::uint64_t forks_before = std::exchange(forks_seen_, forks_so_far());
    if (forks_seen_ != forks_before) return std::nullopt;
    return ReapedUsage{
        {reaped_.cpu.user - before.cpu.user, reaped_.cpu.system - before.cpu.system},
        rise(before.major_faults, reaped_.major_faults),
        reaped_.io && before.io ? std::optional(*reaped_.io - *before.io) : std::nullopt};
}

}  // namespace highwater
