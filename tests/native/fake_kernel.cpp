// Takes the place of the C library's calls by which the plugins learn of cgroups, tasks and time.

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdarg>

#include "common/sampler/protocol.hpp"
#include "tests/native/fake_slurm.hpp"

using fake::world;
using namespace highwater;

namespace {

std::atomic<std::int64_t> skipped_seconds = 0;
thread_local bool awaits_scan = false;

template <class Function>
Function* real(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::string stand_in_for(const std::string& path) {
    if (path.ends_with("/highwater-helper")) return world().helper_installed ? HELPER : "/missing";
    const bool faked =
        path.starts_with("/proc/") && (path.ends_with("/cgroup") || path.ends_with("/mountinfo"));
    return faked ? world().tree.root() + path : path;
}

}  // namespace

// Each has a name of its own in C++, because the library's headers declare these in many ways.
int fake_open(const char* path, int flags, mode_t mode) asm("open64");
int fake_kill(pid_t pid, int signal) asm("kill");
int fake_clock_gettime(clockid_t clock, timespec* time) asm("clock_gettime");
ssize_t fake_send(int socket, const char* data, std::size_t size, int flags) asm("send");
int fake_poll(pollfd* watched, nfds_t count, int timeout) asm("poll");

int fake_open(const char* path, int flags, mode_t mode) {
    static auto* const next = real<int(const char*, int, ...)>("open64");
    return next(stand_in_for(path).c_str(), flags, mode);
}

int fake_kill(pid_t pid, int /*signal*/) {
    errno = ESRCH;
    return pid >= world().first_living ? 0 : -1;
}

// The sanitizers call this before anything else is set up.
__attribute__((no_sanitize("address", "thread", "undefined"))) int fake_clock_gettime(
    clockid_t clock, timespec* time) {
    const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
    if (clock == CLOCK_MONOTONIC) {
        time->tv_sec +=
            __atomic_load_n(reinterpret_cast<std::int64_t*>(&skipped_seconds), __ATOMIC_RELAXED);
    }
    return status;
}

ssize_t fake_send(int socket, const char* data, std::size_t size, int flags) {
    constexpr std::size_t kind_at = sizeof(std::size_t);
    if (size > kind_at && data[kind_at] == static_cast<char>(MessageKind::scan)) awaits_scan = true;
    return sendto(socket, data, size, flags, nullptr, 0);
}

// Time does not skip while the helper works, or it would be taken for stuck.
int fake_poll(pollfd* watched, nfds_t count, int timeout) {
    static auto* const next = real<int(pollfd*, nfds_t, int)>("poll");
    if (timeout < 1000) return next(watched, count, timeout);
    if (Clock::now() >= world().skip_until.load()) return next(watched, count, 100);
    const int ready = next(watched, count, std::exchange(awaits_scan, false) ? 2000 : 0);
    if (ready == 0) skipped_seconds += (timeout + 999) / 1000;
    return ready;
}
