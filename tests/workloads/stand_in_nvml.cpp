// Stands in for libnvidia-ml.so.1, as NVIDIA's reference manual describes it. It shares no
// declaration with Highwater. What it answers is in the folder $STAND_IN_GPUS, or /run/gpus:
//
//   N/card        "MIB NAME" of card N. A card with MIG slices has them as N/0/card and so on.
//   N/PID.held    "MIB UTILIZATION PEAK_MIB" of a process, which is listed while it lives
//   N/managed     MiB that are in use and listed for no process
//   N/accounting  is there if the card's accounting is on
//   N/error       the error of every list of processes
//   growing       makes the list of processes longer at each call, with strangers
//   hang          blocks every call. If it names a file, the call opens that for writing.
//   loaded        gains a line for each process that starts the library

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Handle = const fs::path*;

enum Status : int {
    ok = 0,
    invalid = 2,
    unsupported = 3,
    not_found = 6,
    too_small = 7,
    no_driver = 9
};

constexpr std::uint64_t mebibyte = 1U << 20U;
constexpr std::uint64_t reserved = 500 * mebibyte;

fs::path root() {
    const char* given = std::getenv("STAND_IN_GPUS");
    return given != nullptr ? given : "/run/gpus";
}

std::uint64_t number_in(const fs::path& file) {
    std::uint64_t number = 0;
    std::ifstream(file) >> number;
    return number;
}

void enter_driver() {
    while (fs::exists(root() / "hang")) {
        std::string file;
        if (std::ifstream(root() / "hang") >> file) std::ofstream(file) << '.';
        usleep(100'000);
    }
}

Status handle_for(const fs::path& folder, Handle* handle, Status if_missing) {
    static std::set<fs::path> handles;
    if (!fs::exists(folder / "card")) return if_missing;
    *handle = &*handles.insert(folder).first;
    return ok;
}

bool is_slice(Handle card) { return fs::exists(card->parent_path() / "card"); }
bool has_slices(Handle card) { return fs::exists(*card / "0/card"); }

struct Holder {
    unsigned pid = 0;
    std::uint64_t mib = 0;
    unsigned utilization = 0;
    std::uint64_t peak_mib = 0;
    bool alive = false;
};

std::vector<Holder> holders(Handle card, bool dead_too = false) {
    enter_driver();
    std::vector<Holder> found;
    for (const auto& entry : fs::directory_iterator(*card)) {
        if (entry.path().extension() != ".held") continue;
        Holder holder;
        holder.pid = static_cast<unsigned>(std::stoul(entry.path().stem()));
        std::ifstream(entry.path()) >> holder.mib >> holder.utilization >> holder.peak_mib;

        // A zombie has given its memory back.
        holder.alive = number_in(fs::path("/proc") / entry.path().stem() / "statm") > 0;
        if (holder.alive || dead_too) found.push_back(holder);
    }
    return found;
}

template <class Item>
Status hand_over(const std::vector<Item>& items, unsigned* count, Item* into) {
    const unsigned room = *count;
    *count = static_cast<unsigned>(items.size());
    if (items.size() > room) return too_small;
    std::ranges::copy(items, into);
    return ok;
}

Status hand_over(const std::string& text, char* into, unsigned room) {
    if (text.size() >= room) return too_small;
    std::memcpy(into, text.c_str(), text.size() + 1);
    return ok;
}

std::uint64_t used_on(Handle card) {
    std::uint64_t mib = number_in(*card / "managed");
    for (const Holder& holder : holders(card)) mib += holder.mib;
    return mib * mebibyte;
}

}  // namespace

struct ProcessInfo {
    unsigned pid;
    std::uint64_t used_memory;
    unsigned gpu_instance = ~0U;
    unsigned compute_instance = ~0U;
};

struct UtilizationSample {
    unsigned pid;
    std::uint64_t time_stamp;
    unsigned sm;
    unsigned memory = 0, encoder = 0, decoder = 0;
};

struct MemoryV2 {
    unsigned version;
    std::uint64_t total, reserved, free, used;
};

struct AccountingStats {
    unsigned gpu_utilization, memory_utilization;
    std::uint64_t max_memory, time, start_time;
    unsigned is_running;
};

extern "C" {

Status nvmlInit_v2() {
    if (!fs::exists(root())) return no_driver;
    std::ofstream(root() / "loaded", std::ios::app) << getpid() << '\n';
    enter_driver();
    return ok;
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
    for (*count = 0; fs::exists(root() / std::to_string(*count));) ++*count;
    return ok;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle* card) {
    return handle_for(root() / std::to_string(index), card, invalid);
}

Status nvmlDeviceGetMigMode(Handle card, unsigned* current, unsigned* pending) {
    *current = *pending = has_slices(card) ? 1 : 0;
    return ok;
}

Status nvmlDeviceGetMaxMigDeviceCount(Handle /*card*/, unsigned* count) {
    *count = 7;
    return ok;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Handle card, unsigned index, Handle* slice) {
    return handle_for(*card / std::to_string(index), slice, not_found);
}

Status nvmlDeviceGetUUID(Handle card, char* uuid, unsigned room) {
    const std::string kind = is_slice(card) ? "MIG-" : "GPU-";
    return hand_over(kind + card->lexically_relative(root()).string(), uuid, room);
}

Status nvmlDeviceGetName(Handle card, char* name, unsigned room) {
    std::ifstream file(*card / "card");
    std::string text;
    std::getline(file >> text >> std::ws, text);
    return hand_over(text, name, room);
}

Status nvmlDeviceGetMemoryInfo(Handle card, std::uint64_t* total_free_used) {
    total_free_used[0] = number_in(*card / "card") * mebibyte;
    total_free_used[2] = used_on(card) + reserved;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return ok;
}

Status nvmlDeviceGetMemoryInfo_v2(Handle card, MemoryV2* memory) {
    if (memory->version != 0x02000028) return invalid;
    memory->total = number_in(*card / "card") * mebibyte;
    memory->reserved = reserved;
    memory->used = used_on(card);
    memory->free = memory->total - memory->used - reserved;
    return ok;
}

Status nvmlDeviceGetUtilizationRates(Handle card, unsigned* gpu_and_memory) {
    if (is_slice(card) || has_slices(card)) return unsupported;
    unsigned sum = 0;
    for (const Holder& holder : holders(card)) sum += holder.utilization;
    gpu_and_memory[0] = std::min(sum, 100U);
    gpu_and_memory[1] = 0;
    return ok;
}

Status nvmlDeviceGetProcessUtilization(Handle card, UtilizationSample* into, unsigned* count,
                                       std::uint64_t since) {
    if (is_slice(card) || has_slices(card)) return unsupported;
    std::vector<UtilizationSample> samples;
    for (const Holder& holder : holders(card)) {
        if (holder.utilization > 0) samples.push_back({holder.pid, since + 1, holder.utilization});
    }
    return samples.empty() ? not_found : hand_over(samples, count, into);
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Handle card, unsigned* count, ProcessInfo* into) {
    if (const auto error = number_in(*card / "error")) return static_cast<Status>(error);
    std::vector<ProcessInfo> infos;
    if (static unsigned strangers = 40; fs::exists(root() / "growing")) {
        strangers = std::min(strangers * 3, 2000U);
        for (unsigned n = 0; n < strangers; ++n) infos.push_back({5'000'000 + n, mebibyte});
    }
    for (const Holder& holder : holders(card)) infos.push_back({holder.pid, holder.mib * mebibyte});
    return hand_over(infos, count, into);
}

// Each process draws too, and so is on both lists.
Status nvmlDeviceGetGraphicsRunningProcesses_v3(Handle card, unsigned* count, ProcessInfo* into) {
    return nvmlDeviceGetComputeRunningProcesses_v3(card, count, into);
}

Status nvmlDeviceGetAccountingMode(Handle card, unsigned* enabled) {
    *enabled = fs::exists(*card / "accounting") ? 1 : 0;
    return is_slice(card) ? unsupported : ok;
}

Status nvmlDeviceGetAccountingPids(Handle card, unsigned* count, unsigned* into) {
    std::vector<unsigned> pids;
    for (const Holder& holder : holders(card, true)) pids.push_back(holder.pid);
    return hand_over(pids, count, into);
}

Status nvmlDeviceGetAccountingStats(Handle card, unsigned pid, AccountingStats* stats) {
    for (const Holder& holder : holders(card, true)) {
        if (holder.pid != pid) continue;
        const auto written = std::chrono::file_clock::to_sys(
            fs::last_write_time(*card / (std::to_string(pid) + ".held")));
        stats->max_memory = std::max(holder.mib, holder.peak_mib) * mebibyte;
        stats->start_time =
            static_cast<std::uint64_t>(written.time_since_epoch() / std::chrono::microseconds(1));
        stats->is_running = holder.alive ? 1 : 0;
        return ok;
    }
    return not_found;
}
}
