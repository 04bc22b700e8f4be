// What a GPU driver can tell, whoever made it. Every call only reads, and any call can hang.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/units.hpp"

namespace highwater {

// A whole GPU, or a MIG slice of one. One that is closed to us has only its place in the list.
struct Card {
    std::optional<std::string> uuid;
    std::optional<std::string> name;
    std::optional<Bytes> total;
    bool is_host_memory = false;
};

// What each process on a card holds there, if the driver says.
using CardProcesses = std::map<pid_t, std::optional<Bytes>>;

struct CardLoad {
    std::optional<Bytes> used;            // by anyone, without what the driver keeps for itself
    std::optional<unsigned> utilization;  // in percent
};

// From the driver's accounting, which follows every allocation.
struct AccountedProcess {
    Bytes peak;
    WallTime started;
};

// A `card` is a place in the list of cards().
class GpuDriver {
public:
    GpuDriver() = default;
    GpuDriver(const GpuDriver&) = delete;
    GpuDriver& operator=(const GpuDriver&) = delete;
    virtual ~GpuDriver() = default;

    // In the order in which Slurm numbers them.
    [[nodiscard]] virtual std::vector<Card> cards() const = 0;

    virtual std::optional<CardProcesses> processes(std::size_t card) = 0;
    virtual CardLoad load(std::size_t card) = 0;

    // Over the last second, in percent. A process that is not listed was idle.
    virtual std::optional<std::map<pid_t, unsigned>> utilization_by_process(std::size_t /*card*/) {
        return std::nullopt;
    }

    // Living and dead. Missing unless the card's accounting is on.
    virtual std::optional<std::vector<pid_t>> accounted_pids(std::size_t /*card*/) {
        return std::nullopt;
    }
    virtual std::optional<AccountedProcess> accounted(std::size_t /*card*/, pid_t /*pid*/) {
        return std::nullopt;
    }
};

// Each is null if the node has no such driver. The portable command links another open_nvidia().
std::unique_ptr<GpuDriver> open_nvidia();
std::unique_ptr<GpuDriver> open_amd(const std::string& sys = "/sys");

}  // namespace highwater
