// The part of NVIDIA's management library that we call, declared from its reference manual. It is
// loaded at run time, so no build and no package depends on it.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>

namespace highwater::nvml {

using Status = int;  // nvmlReturn_t
constexpr Status success = 0;
constexpr Status not_supported = 3;
constexpr Status not_found = 6;
constexpr Status insufficient_size = 7;

constexpr std::uint64_t not_available = ~std::uint64_t{0};

using Device = struct OpaqueDevice*;

struct Memory {  // nvmlMemory_t
    std::uint64_t total, free, used;
};

struct MemoryV2 {  // nvmlMemory_v2_t
    unsigned version = sizeof(MemoryV2) | 2U << 24U;
    std::uint64_t total = 0, reserved = 0, free = 0, used = 0;
};

struct ProcessV1 {  // nvmlProcessInfo_v1_t
    unsigned pid;
    std::uint64_t memory;
};

struct ProcessV2 {  // nvmlProcessInfo_v2_t, which the _v3 calls take too
    unsigned pid;
    std::uint64_t memory;
    unsigned gpu_instance, compute_instance;
};

struct Utilization {  // nvmlUtilization_t
    unsigned gpu, memory;
};

struct ProcessUtilization {  // nvmlProcessUtilizationSample_t
    unsigned pid;
    std::uint64_t time;
    unsigned compute, memory, encoder, decoder;
};

struct Accounting {  // nvmlAccountingStats_t
    unsigned gpu_utilization, memory_utilization;
    std::uint64_t peak, active_ms, start_us;
    unsigned is_running;
    std::array<unsigned, 5> reserved;
};

// A function that an older driver may lack, in which case it is "not supported".
template <class... Arguments>
class Function {
public:
    Function(void* library, const char* name)
        : address_(reinterpret_cast<Status (*)(Arguments...)>(dlsym(library, name))) {}

    explicit operator bool() const { return address_ != nullptr; }
    Status operator()(Arguments... arguments) const {
        return address_ != nullptr ? address_(arguments...) : not_supported;
    }

private:
    Status (*address_)(Arguments...);
};

// None of these changes a device.
struct Calls {
    void* library;

    Function<> init{library, "nvmlInit_v2"};
    Function<unsigned*> count{library, "nvmlDeviceGetCount_v2"};
    Function<unsigned, Device*> device{library, "nvmlDeviceGetHandleByIndex_v2"};
    Function<Device, char*, unsigned> uuid{library, "nvmlDeviceGetUUID"};
    Function<Device, char*, unsigned> name{library, "nvmlDeviceGetName"};
    Function<Device, Memory*> memory{library, "nvmlDeviceGetMemoryInfo"};
    Function<Device, MemoryV2*> memory_v2{library, "nvmlDeviceGetMemoryInfo_v2"};
    Function<Device, Utilization*> utilization{library, "nvmlDeviceGetUtilizationRates"};
    Function<Device, ProcessUtilization*, unsigned*, std::uint64_t> process_utilization{
        library, "nvmlDeviceGetProcessUtilization"};

    Function<Device, unsigned*, unsigned*> mig_mode{library, "nvmlDeviceGetMigMode"};
    Function<Device, unsigned*> most_slices{library, "nvmlDeviceGetMaxMigDeviceCount"};
    Function<Device, unsigned, Device*> slice{library, "nvmlDeviceGetMigDeviceHandleByIndex"};

    Function<Device, unsigned*> accounting_mode{library, "nvmlDeviceGetAccountingMode"};
    Function<Device, unsigned*, unsigned*> accounted_pids{library, "nvmlDeviceGetAccountingPids"};
    Function<Device, unsigned, Accounting*> accounting{library, "nvmlDeviceGetAccountingStats"};
};

}  // namespace highwater::nvml
