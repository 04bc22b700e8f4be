// Preloaded into slurmd, this times each poll of whichever accounting plugin is loaded. Slurm holds
// its task lock for exactly that long. The times go to /run/poll-times, as "PID MICROSECONDS".

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace {

using Poll = void(void*, std::uint64_t, bool);
Poll* plugin_poll = nullptr;

void timed_poll(void* tasks, std::uint64_t container, bool profile) {
    const auto start = std::chrono::steady_clock::now();
    plugin_poll(tasks, container, profile);
    const auto held = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);

    const int times = open("/run/poll-times", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    dprintf(times, "%d %ld\n", getpid(), static_cast<long>(held));
    close(times);
}

}  // namespace

extern "C" void* dlsym(void* handle, const char* name) {
    using Lookup = void*(void*, const char*);
    static auto* const real = reinterpret_cast<Lookup*>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
    void* const found = real(handle, name);
    if (found == nullptr || std::string_view(name) != "jobacct_gather_p_poll_data") return found;
    plugin_poll = reinterpret_cast<Poll*>(found);
    return reinterpret_cast<void*>(timed_poll);
}
