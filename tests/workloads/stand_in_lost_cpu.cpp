// Preloaded into slurmd, this stops a slurmstepd just before it reads its job's memory.stat, as if
// it had lost the CPU there. It stays stopped while /scratch/stall.PID exists, and makes
// /scratch/stalled.PID to say so.

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace {

bool is_stat_of_job(int descriptor) {
    std::error_code ignored;
    const auto path =
        std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
    return path.filename() == "memory.stat" &&
           std::filesystem::exists(path.parent_path() / "step_batch", ignored);
}

void stall_if_asked(int descriptor) {
    const std::string pid = std::to_string(getpid());
    const auto asked = [&] { return access(("/scratch/stall." + pid).c_str(), F_OK) == 0; };
    if (!asked() || !is_stat_of_job(descriptor)) return;
    std::ofstream("/scratch/stalled." + pid).close();
    while (asked()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" ssize_t pread64(int descriptor, void* buffer, size_t size, off64_t offset) {
    static const auto real = reinterpret_cast<decltype(&pread64)>(dlsym(RTLD_NEXT, "pread64"));
    stall_if_asked(descriptor);
    return real(descriptor, buffer, size, offset);
}
