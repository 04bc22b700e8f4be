// A SPANK plugin with a known fault: each time that one node's slurmd forks, it loses 512 KiB.
//
//     optional leaky_spank.so NODE FILE
//
// FILE grows by a byte for each loss, so that a test knows the true rate.

#include <fcntl.h>
#include <pthread.h>
#include <slurm/slurm_version.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

extern "C" {
#include <slurm/spank.h>
}

namespace {

pid_t slurmd = 0;
int tally = -1;
char* volatile lost = nullptr;

void lose_memory() {
    if (getpid() != slurmd || write(tally, ".", 1) != 1) return;
    for (int count = 0; count < 64; ++count)
        lost = static_cast<char*>(std::memset(new char[8176], 1, 8176));
}

}  // namespace

extern "C" {

extern const char plugin_name[] = "leaky";  // NOLINT(modernize-avoid-c-arrays): Slurm's interface
extern const char plugin_type[] = "spank";  // NOLINT(modernize-avoid-c-arrays)
extern const unsigned plugin_version = SLURM_VERSION_NUMBER;

int slurm_spank_init(spank_t /*spank*/, int count, char** arguments) {
    if (spank_context() != S_CTX_SLURMD || count != 2) return 0;
    std::ifstream file("/proc/self/cmdline");
    const std::string command_line(std::istreambuf_iterator<char>(file), {});
    if (command_line.find(arguments[0]) == std::string::npos) return 0;
    slurmd = getpid();
    tally = open(arguments[1], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    return pthread_atfork(lose_memory, nullptr, nullptr);
}

// Slurm 22.05 runs `init` in slurmd only for a plugin that has this hook.
int slurm_spank_slurmd_exit(spank_t /*spank*/, int /*count*/, char** /*arguments*/) { return 0; }
}
