// Takes the place of the C library's calls by which the plugins learn of cgroups and tasks.

#include <sys/resource.h>
#include <sys/types.h>

#include <cerrno>

#include "tests/native/fake_slurm.hpp"
#include "tests/native/fake_time.hpp"

using fake::real;
using fake::world;

namespace {

std::string stand_in_for(const std::string& path) {
    if (path.ends_with("/highwater-helper")) return world().helper.load();
    if (path.starts_with("/proc/") && path.ends_with("/status") &&
        world().writer_state != nullptr) {
        return world().tree / world().writer_state.load();
    }

    // Whatever this machine has installed, the tests neither load nor unload its kernel probe.
    if (path.find("/highwater-probe") != std::string::npos || path.starts_with("/sys/fs/bpf")) {
        return "/missing";
    }
    const bool faked =
        path.starts_with("/proc/") && (path.ends_with("/cgroup") || path.ends_with("/mountinfo"));
    return faked ? world().tree.root() + path : path;
}

}  // namespace

// Each has a name of its own in C++, because the library's headers declare these in many ways.
int fake_open(const char* path, int flags, mode_t mode) asm("open64");
int fake_kill(pid_t pid, int signal) asm("kill");
int fake_getrusage(int who, rusage* usage) asm("getrusage");

int fake_open(const char* path, int flags, mode_t mode) {
    static auto* const next = real<int(const char*, int, ...)>("open64");
    fake::hang_if_stuck();
    return next(stand_in_for(path).c_str(), flags, mode);
}

int fake_getrusage(int who, rusage* usage) {
    static auto* const next = real<int(int, rusage*)>("getrusage");
    const int result = next(who, usage);
    if (who == RUSAGE_CHILDREN) {
        const auto time = world().children_user_time.count();
        usage->ru_utime = {time / 1'000'000, time % 1'000'000};
    }
    return result;
}

int fake_kill(pid_t pid, int /*signal*/) {
    errno = ESRCH;
    return pid >= world().first_living ? 0 : -1;
}
