#include "common/gpu/nvml.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "common/gpu/driver.hpp"

namespace highwater {
namespace {

using nvml::Device;
using nvml::Status;

// `call` takes the room in a list and the list. It can grow between one call and the next.
template <class Item>
Status read_list(std::vector<Item>& items, const auto& call) {
    constexpr unsigned longest = 1U << 20U;
    for (unsigned room = 32; room < longest;) {
        items.assign(room, {});
        unsigned count = room;
        const Status status = call(&count, items.data());
        if (status != nvml::insufficient_size) {
            items.resize(status == nvml::success ? std::min(count, room) : 0);
            return status;
        }
        room = 2 * std::clamp(count, room, longest);
    }
    items.clear();
    return nvml::insufficient_size;
}

// Adds one of a card's lists of processes. A process that is on two lists holds its memory once.
using ProcessLister = std::function<Status(Device, CardProcesses&)>;

template <class Info>
ProcessLister lister_of(nvml::Function<Device, unsigned*, Info*> list) {
    return [list](Device device, CardProcesses& processes) {
        std::vector<Info> infos;
        const Status status = read_list(
            infos, [&](unsigned* count, Info* into) { return list(device, count, into); });
        for (const Info& info : infos) {
            auto& held = processes[static_cast<pid_t>(info.pid)];
            if (info.memory != nvml::not_available) keep_larger(held, {Bytes{info.memory}});
        }
        return status;
    };
}

ProcessLister find_lister(void* library, std::string_view kind) {
    const std::string name = fmt::format("nvmlDeviceGet{}RunningProcesses", kind);
    for (const char* version : {"_v3", "_v2"}) {
        const nvml::Function<Device, unsigned*, nvml::ProcessV2*> list(library,
                                                                       (name + version).c_str());
        if (list) return lister_of(list);
    }
    return lister_of<nvml::ProcessV1>({library, name.c_str()});
}

class Nvml : public GpuDriver {
public:
    explicit Nvml(const nvml::Calls& calls)
        : calls_(calls),
          compute_(find_lister(calls.library, "Compute")),
          others_{find_lister(calls.library, "Graphics"),
                  find_lister(calls.library, "MPSCompute")} {
        unsigned count = 0;
        calls_.count(&count);
        for (unsigned index = 0; index < count; ++index) {
            Device device = nullptr;
            if (calls_.device(index, &device) != nvml::success) {
                devices_.push_back(nullptr);
            } else if (!add_slices(device)) {
                devices_.push_back(device);
            }
        }
    }

    [[nodiscard]] std::vector<Card> cards() const override {
        std::vector<Card> cards;
        for (Device device : devices_) {
            Card& card = cards.emplace_back();
            if (device == nullptr) continue;
            card.uuid = text_from(calls_.uuid, device);
            card.name = text_from(calls_.name, device);
            if (nvml::Memory memory{}; calls_.memory(device, &memory) == nvml::success) {
                card.total = Bytes{memory.total};
            }
        }
        return cards;
    }

    std::optional<CardProcesses> processes(std::size_t card) override {
        Device device = devices_[card];
        CardProcesses found;
        if (device == nullptr || compute_(device, found) != nvml::success) return std::nullopt;
        for (const ProcessLister& list : others_) list(device, found);
        return found;
    }

    CardLoad load(std::size_t card) override {
        CardLoad load;
        if (nvml::MemoryV2 memory; calls_.memory_v2(devices_[card], &memory) == nvml::success) {
            load.used = Bytes{memory.used};
        }
        if (nvml::Utilization rates{};
            calls_.utilization(devices_[card], &rates) == nvml::success) {
            load.utilization = rates.gpu;
        }
        return load;
    }

    std::optional<std::map<pid_t, unsigned>> utilization_by_process(std::size_t card) override {
        const Microseconds since = (wall_now() - 1s).time_since_epoch();
        std::vector<nvml::ProcessUtilization> samples;
        const Status status = read_list(samples, [&](unsigned* count, auto* into) {
            return calls_.process_utilization(devices_[card], into, count,
                                              static_cast<std::uint64_t>(since.count()));
        });
        if (status != nvml::success && status != nvml::not_found) return std::nullopt;

        std::ranges::sort(samples, {}, &nvml::ProcessUtilization::time);
        std::map<pid_t, unsigned> latest;
        for (const auto& sample : samples) latest[static_cast<pid_t>(sample.pid)] = sample.compute;
        return latest;
    }

    std::optional<std::vector<pid_t>> accounted_pids(std::size_t card) override {
        Device device = devices_[card];
        unsigned enabled = 0;
        if (calls_.accounting_mode(device, &enabled) != nvml::success || enabled == 0) return {};
        std::vector<unsigned> pids;
        const Status status = read_list(pids, [&](unsigned* count, unsigned* into) {
            return calls_.accounted_pids(device, count, into);
        });
        if (status != nvml::success) return std::nullopt;
        return std::vector<pid_t>(pids.begin(), pids.end());
    }

    std::optional<AccountedProcess> accounted(std::size_t card, pid_t pid) override {
        nvml::Accounting stats{};
        const Status status = calls_.accounting(devices_[card], static_cast<unsigned>(pid), &stats);
        if (status != nvml::success || stats.peak == nvml::not_available) return std::nullopt;
        return AccountedProcess{Bytes{stats.peak}, WallTime(Milliseconds(stats.start_us / 1000))};
    }

private:
    static std::optional<std::string> text_from(nvml::Function<Device, char*, unsigned> call,
                                                Device device) {
        constexpr unsigned longest = 96;
        std::array<char, longest + 1> text{};
        if (call(device, text.data(), longest) != nvml::success) return std::nullopt;
        return text.data();
    }

    // Slurm gives out the slices of a card in MIG mode, and never the card.
    bool add_slices(Device device) {
        unsigned mode = 0;
        unsigned pending = 0;
        if (calls_.mig_mode(device, &mode, &pending) != nvml::success || mode == 0) return false;
        unsigned most = 0;
        calls_.most_slices(device, &most);
        for (unsigned index = 0; index < most; ++index) {
            Device slice = nullptr;
            if (calls_.slice(device, index, &slice) == nvml::success) devices_.push_back(slice);
        }
        return true;
    }

    nvml::Calls calls_;
    ProcessLister compute_;
    std::array<ProcessLister, 2> others_;  // not every card or driver has these
    std::vector<Device> devices_;          // null for one that is closed to us
};

}  // namespace

// NVML is never shut down, since that can hang too. The process ends with the step.
std::unique_ptr<GpuDriver> open_nvidia() {
    void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return nullptr;
    const nvml::Calls calls{library};
    return calls.init() == nvml::success ? std::make_unique<Nvml>(calls) : nullptr;
}

}  // namespace highwater
