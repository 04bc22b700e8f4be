// Preloaded into slurmd, this answers for hardware that the guests lack: a power meter, a GPU,
// Lustre and an interconnect. Stock plugins and Highwater get the same answers from it.

#include <slurm/slurm.h>
#include <slurm/slurmdb.h>

#include <cstdint>
#include <string>

extern "C" int assoc_mgr_find_tres_pos(slurmdb_tres_rec_t*, bool) __attribute__((weak));

// Slurm's acct_gather_data_t.
struct Gathered {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 2, 0)
    std::uint64_t last_time;
#endif
    std::uint64_t reads;
    std::uint64_t writes;
    std::uint64_t read;
    std::uint64_t written;
};

namespace {

constexpr std::uint64_t mebibyte = 1U << 20U;

int fill(Gathered* slots, std::string type, std::string name, std::uint64_t read,
         std::uint64_t written) {
    slurmdb_tres_rec_t tres{};
    tres.type = type.data();
    tres.name = name.data();
    if (const int slot = assoc_mgr_find_tres_pos(&tres, false); slot >= 0) {
        slots[slot].read = read;
        slots[slot].written = written;
    }
    return SLURM_SUCCESS;
}

}  // namespace

extern "C" {

int acct_gather_energy_g_get_sum(int /*kind*/, acct_gather_energy_t* energy) {
    energy->consumed_energy = 1234;
    energy->current_watts = 56;
    return SLURM_SUCCESS;
}

int acct_gather_filesystem_g_get_data(Gathered* slots) {
    return fill(slots, "fs", "lustre", 11 * mebibyte, 12 * mebibyte);
}

int acct_gather_interconnect_g_get_data(Gathered* slots) {
    return fill(slots, "ic", "sysfs", 13 * mebibyte, 14 * mebibyte);
}

// Each process holds 64 MiB of the GPU and keeps it 20% busy.
int gpu_g_usage_read(pid_t /*pid*/, Gathered* slots) {
    fill(slots, "gres", "gpumem", 64 * mebibyte, INFINITE64);
    return fill(slots, "gres", "gpuutil", 20, INFINITE64);
}
}
