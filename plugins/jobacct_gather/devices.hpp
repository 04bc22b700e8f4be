// Figures that come from Slurm's other plugins: energy, GPUs, Lustre and the interconnect.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "common/base/worker.hpp"
#include "common/sampler/snapshot.hpp"
#include "plugins/slurm_internals.hpp"

namespace highwater {

// Those plugins talk to drivers and daemons that can hang, so they are called on a thread of our
// own. A site that has none of them gets no such thread.
class Devices {
public:
    // Call once Slurm has loaded its GPU plugin, which it does after loading ours.
    Devices(std::uint32_t tres_count, const Log& log);
    Devices(const Devices&) = delete;
    Devices& operator=(const Devices&) = delete;

    // Waits a second at most. Slurm unloads its plugins next.
    ~Devices();

    enum class Occasion { poll, exit, last_exit };

    // Asks for new readings, unless the last ones are very recent. One that comes late counts at
    // the next poll. An exit is its task's last poll, so that waits for it, for 5 s at most.
    void read(const std::shared_ptr<const Snapshot>& snapshot, Occasion occasion);

    // Figures of the whole node go to one account.
    void fill_node(slurm::Account& account) const;
    void fill_task(slurm::Account& account) const;

    [[nodiscard]] int gpu_memory_slot() const { return sources_.gpu_memory; }
    [[nodiscard]] int gpu_utilisation_slot() const { return sources_.gpu_utilisation; }

private:
    struct Sources {
        std::uint32_t tres_count = 0;
        std::optional<acct_energy_type> energy;
        bool filesystem = false;
        bool interconnect = false;
        int gpu_memory = -1;
        int gpu_utilisation = -1;
    };
    struct Readings {
        std::optional<acct_gather_energy_t> energy;
        std::vector<slurm::DeviceData> node;
        std::map<std::uint32_t, std::vector<slurm::DeviceData>> gpu_by_task;
    };
    struct Mailbox {
        std::mutex mutex;
        std::vector<Readings> readings;
        Clock::time_point began;  // the latest reading
        Clock::time_point ended;
        std::atomic<bool> busy = false;
        std::atomic<bool> abandoned = false;
    };

    static Readings take_readings(const Sources& sources, const Snapshot* snapshot,
                                  const std::atomic<bool>& abandoned);
    [[nodiscard]] bool is_due(Occasion occasion) const;

    Sources sources_;
    std::optional<Worker> worker_;
    std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
    std::vector<Readings> readings_;  // those that came since the poll before, or else the last
};

}  // namespace highwater
