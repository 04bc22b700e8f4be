#include "plugins/jobacct_gather/profile.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "plugins/jobacct_gather/accounts.hpp"

namespace highwater {
namespace {

using slurm::ProfileColumn;

// Slurm takes a row as eight bytes for each column.
struct Row {
    std::vector<ProfileColumn> columns;
    std::vector<std::uint64_t> values;

    void add(const char* name, std::uint64_t value) {
        columns.push_back({name, ProfileColumn::integer});
        values.push_back(value);
    }
    void add(const char* name, double value) {
        columns.push_back({name, ProfileColumn::real});
        values.push_back(std::bit_cast<std::uint64_t>(value));
    }
};

// The growth of a running total since the row before, which `before` remembers.
double since(double& before, std::optional<std::uint64_t> total) {
    if (!total) return 0;
    const auto now = static_cast<double>(*total);
    return std::max(0.0, now - std::exchange(before, now));
}

}  // namespace

bool TaskProfile::wanted() {
    return slurm::acct_gather_profile_g_is_active(ACCT_GATHER_PROFILE_TASK);
}

// A row has no way to say "unknown", so Slurm's readers get 0 for it, as from the stock plugins.
void TaskProfile::add_row(slurm::Account& account, const Devices& devices) {
    const auto in = [&](int slot) { return slot_total(account, account.in, slot); };
    constexpr double mebibyte = 1024 * 1024;

    account.profile_time = std::time(nullptr);
    const std::time_t previous = std::exchange(account.last_profile_time, account.profile_time);
    const auto elapsed = static_cast<double>(previous == 0 ? 0 : account.profile_time - previous);
    const double cpu_seconds = since(account.profiled_cpu, in(slurm::cpu)) / 1000;

    Row row;
    row.add("CPUFrequency", std::uint64_t{account.frequency});
    row.add("CPUTime", cpu_seconds);
    row.add("CPUUtilization", elapsed > 0 ? 100 * cpu_seconds / elapsed : 0);
    if constexpr (slurm::has_gpu_accounting) {
        row.add("GPUMemMB", in(devices.gpu_memory_slot()).value_or(0) / mib(1).count);
        row.add("GPUUtilization",
                static_cast<double>(in(devices.gpu_utilisation_slot()).value_or(0)));
    }
    row.add("RSS", in(slurm::mem).value_or(0) / 1024);
    row.add("VMSize", in(slurm::vmem).value_or(0) / 1024);
    row.add("Pages", in(slurm::pages).value_or(0));
    row.add("ReadMB", since(account.profiled_read, in(slurm::disk)) / mebibyte);
    row.add(
        "WriteMB",
        since(account.profiled_written, slot_total(account, account.out, slurm::disk)) / mebibyte);

    if (!group_) group_ = slurm::acct_gather_profile_g_create_group("Tasks");
    if (account.dataset < 0) {
        row.columns.push_back({nullptr, ProfileColumn::end});
        account.dataset = slurm::acct_gather_profile_g_create_dataset(
            std::to_string(account.id.task).c_str(), *group_, row.columns.data());
    }
    if (account.dataset >= 0) {
        slurm::acct_gather_profile_g_add_sample_data(account.dataset, row.values.data(),
                                                     account.profile_time);
    }
}

}  // namespace highwater
