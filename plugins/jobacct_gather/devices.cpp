#include "plugins/jobacct_gather/devices.hpp"

#include <dlfcn.h>
#include <link.h>

#include "common/base/text.hpp"
#include "plugins/jobacct_gather/accounts.hpp"

namespace highwater {
namespace {

using slurm::DeviceData;

bool configured(const char* type) {
    return type != nullptr && lower_case(type).find("none") == std::string::npos;
}

// While energy is profiled, the profile's own thread keeps the reading fresh.
acct_energy_type energy_request() {
    std::uint32_t profiled = 0;
    slurm::acct_gather_profile_g_get(ACCT_GATHER_PROFILE_RUNNING, &profiled);
    return (profiled & ACCT_GATHER_PROFILE_ENERGY) != 0 ? ENERGY_DATA_NODE_ENERGY
                                                        : ENERGY_DATA_NODE_ENERGY_UP;
}

// With only one of the two GPU slots configured, Slurm's NVML plugin writes to element -1.
std::vector<DeviceData> gpu_usage(const std::vector<pid_t>& processes, std::uint32_t tres_count,
                                  const std::atomic<bool>& abandoned) {
    std::vector<DeviceData> sums(tres_count);
    if constexpr (slurm::has_gpu_accounting) {
        for (const pid_t process : processes) {
            if (abandoned) break;
            std::vector<DeviceData> padded(tres_count + 1);
            slurm::gpu_g_usage_read(process, &padded[1]);
            for (std::size_t slot = 0; slot < sums.size(); ++slot) {
                const std::uint64_t used = padded[slot + 1].in;
                std::uint64_t& sum = sums[slot].in;
                if (used != INFINITE64) sum = sum == INFINITE64 ? used : sum + used;
            }
        }
    }
    return sums;
}

void raise_slots(slurm::Account& account, const std::vector<DeviceData>& data) {
    for (std::size_t slot = 0; slot < data.size(); ++slot) {
        raise_slot(account, account.in, static_cast<int>(slot), data[slot].in);
        raise_slot(account, account.out, static_cast<int>(slot), data[slot].out);
    }
}

// Makes dlclose() leave every library that is loaded now in place: Slurm's plugins, and the
// vendors' libraries below them.
void keep_libraries_loaded() {
    std::vector<std::string> paths;
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
            static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
            return 0;
        },
        &paths);
    for (const std::string& path : paths) {
        if (!path.empty()) dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
}

}  // namespace

Devices::Devices(std::uint32_t tres_count, const Log& log) {
    const slurm_conf_t& conf = slurm::slurm_conf;
    sources_.tres_count = tres_count;
    if (configured(conf.acct_gather_energy_type)) sources_.energy = energy_request();
    sources_.filesystem = configured(conf.acct_gather_filesystem_type);
    sources_.interconnect = configured(conf.acct_gather_interconnect_type);
    if constexpr (slurm::has_gpu_accounting) {
        if (lower_case(slurm::gather_params()).find("disablegpuacct") == std::string::npos) {
            slurm::gpu_get_tres_pos(&sources_.gpu_memory, &sources_.gpu_utilisation);
        }
    }
    if (sources_.energy || sources_.filesystem || sources_.interconnect ||
        sources_.gpu_memory >= 0 || sources_.gpu_utilisation >= 0) {
        worker_.emplace(
            "highwater-dev", [] { return Wakeup{}; }, log);
    }
}

// A thread that is stuck must have code to come back to, and must then call nothing more.
Devices::~Devices() {
    mailbox_->abandoned = true;
    worker_.reset();
    if (mailbox_->busy) keep_libraries_loaded();
}

Devices::Readings Devices::take_readings(const Sources& sources, const Snapshot* snapshot,
                                         const std::atomic<bool>& abandoned) {
    Readings readings;
    if (sources.energy && !abandoned) {
        acct_gather_energy_t energy{};
        if (slurm::acct_gather_energy_g_get_sum(*sources.energy, &energy) == SLURM_SUCCESS) {
            readings.energy = energy;
        }
    }
    readings.node.resize(sources.tres_count);
    if (sources.filesystem && !abandoned)
        slurm::acct_gather_filesystem_g_get_data(readings.node.data());
    if (sources.interconnect && !abandoned)
        slurm::acct_gather_interconnect_g_get_data(readings.node.data());

    if (snapshot != nullptr && !snapshot->gpus_are_ours &&
        (sources.gpu_memory >= 0 || sources.gpu_utilisation >= 0)) {
        for (const TaskFigures& task : snapshot->tasks) {
            if (!task.pids.empty())
                readings.gpu_by_task[task.id] = gpu_usage(task.pids, sources.tres_count, abandoned);
        }
    }
    return readings;
}

// When many tasks exit together, they wait for readings for a tenth of the time at most.
bool Devices::is_due(Occasion occasion) const {
    if (mailbox_->busy) return false;
    if (occasion == Occasion::last_exit) return true;
    const std::lock_guard lock(mailbox_->mutex);
    const auto since = Clock::now() - mailbox_->began;
    return since >= 500ms &&
           (occasion == Occasion::poll || since >= 10 * (mailbox_->ended - mailbox_->began));
}

void Devices::read(const std::shared_ptr<const Snapshot>& snapshot, Occasion occasion) {
    if (!worker_) return;
    constexpr Milliseconds wait_at_poll = 100ms;
    constexpr Milliseconds wait_at_exit = 5s;  // enough to start NVML
    if (occasion != Occasion::poll && mailbox_->busy) worker_->call([] {}, wait_at_exit);
    if (is_due(occasion)) {
        mailbox_->busy = true;
        worker_->call(
            [sources = sources_, mailbox = mailbox_, snapshot] {
                const auto began = Clock::now();
                Readings readings = take_readings(sources, snapshot.get(), mailbox->abandoned);
                const std::lock_guard lock(mailbox->mutex);
                mailbox->readings.push_back(std::move(readings));
                mailbox->began = began;
                mailbox->ended = Clock::now();
                mailbox->busy = false;
            },
            occasion == Occasion::last_exit ? wait_at_exit : wait_at_poll);
    }
    const std::lock_guard lock(mailbox_->mutex);
    if (!mailbox_->readings.empty()) {
        readings_ = std::exchange(mailbox_->readings, {});
    } else if (readings_.size() > 1) {
        readings_.erase(readings_.begin(), readings_.end() - 1);
    }
}

void Devices::fill_node(slurm::Account& account) const {
    const auto fill_energy = [&] {
        raise_slot(account, account.in, slurm::energy, account.energy.consumed_energy);
        raise_slot(account, account.out, slurm::energy, account.energy.current_watts);
    };
    for (const Readings& readings : readings_) {
        raise_slots(account, readings.node);
        if (!readings.energy) continue;
        account.energy = *readings.energy;
        fill_energy();
    }

    // Without an energy plugin, Slurm's own report zero rather than nothing.
    if (!sources_.energy) fill_energy();
}

void Devices::fill_task(slurm::Account& account) const {
    for (const Readings& readings : readings_) {
        const auto usage = readings.gpu_by_task.find(account.id.task);
        if (usage != readings.gpu_by_task.end()) raise_slots(account, usage->second);
    }
}

}  // namespace highwater
