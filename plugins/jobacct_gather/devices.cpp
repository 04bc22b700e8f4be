#include "plugins/jobacct_gather/devices.hpp"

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
std::vector<DeviceData> gpu_usage(const std::vector<pid_t>& processes, std::uint32_t tres_count) {
    std::vector<DeviceData> sums(tres_count);
    if constexpr (slurm::has_gpu_accounting) {
        for (const pid_t process : processes) {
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

Devices::Readings Devices::take_readings(const Sources& sources, const Snapshot* snapshot) {
    Readings readings;
    if (sources.energy) {
        acct_gather_energy_t energy{};
        if (slurm::acct_gather_energy_g_get_sum(*sources.energy, &energy) == SLURM_SUCCESS) {
            readings.energy = energy;
        }
    }
    readings.node.resize(sources.tres_count);
    if (sources.filesystem) slurm::acct_gather_filesystem_g_get_data(readings.node.data());
    if (sources.interconnect) slurm::acct_gather_interconnect_g_get_data(readings.node.data());

    if (snapshot != nullptr && (sources.gpu_memory >= 0 || sources.gpu_utilisation >= 0)) {
        for (const TaskFigures& task : snapshot->tasks) {
            if (!task.pids.empty())
                readings.gpu_by_task[task.id] = gpu_usage(task.pids, sources.tres_count);
        }
    }
    return readings;
}

void Devices::read(const std::shared_ptr<const Snapshot>& snapshot, bool final) {
    if (!worker_) return;
    const auto now = Clock::now();
    if (!worker_->overdue() && (final || !asked_at_ || now - *asked_at_ >= 500ms)) {
        asked_at_ = now;
        worker_->call(
            [sources = sources_, mailbox = mailbox_, snapshot] {
                Readings readings = take_readings(sources, snapshot.get());
                const std::lock_guard lock(mailbox->mutex);
                mailbox->readings = std::move(readings);
            },
            final ? 1000ms : 100ms);
    }
    const std::lock_guard lock(mailbox_->mutex);
    if (mailbox_->readings) latest_ = *std::exchange(mailbox_->readings, std::nullopt);
}

void Devices::fill_node(slurm::Account& account) const {
    raise_slots(account, latest_.node);

    // Without an energy plugin, Slurm's own report zero rather than nothing.
    if (latest_.energy) account.energy = *latest_.energy;
    if (!latest_.energy && sources_.energy) return;
    raise_slot(account, account.in, slurm::energy, account.energy.consumed_energy);
    raise_slot(account, account.out, slurm::energy, account.energy.current_watts);
}

void Devices::fill_task(slurm::Account& account) const {
    const auto usage = latest_.gpu_by_task.find(account.id.task);
    if (usage != latest_.gpu_by_task.end()) raise_slots(account, usage->second);
}

}  // namespace highwater
