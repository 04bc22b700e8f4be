#include "plugins/jobacct_gather/accounts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "common/facts/cells.hpp"

namespace highwater {
namespace {

using slurm::Account;
using slurm::Direction;

bool has_slot(const Account& account, int slot) {
    return slot >= 0 && static_cast<std::uint32_t>(slot) < account.tres_count;
}

// sacct prints a size that is not whole KiB as bare bytes.
std::optional<std::uint64_t> whole_kib(const std::optional<Bytes>& size) {
    return size ? std::optional(rounded_up(*size, kib(1)).count) : std::nullopt;
}

int find_slot(std::string type, std::string name) {
    slurmdb_tres_rec_t tres{};
    tres.type = type.data();
    tres.name = name.data();
    return slurm::assoc_mgr_find_tres_pos(&tres, false);
}

}  // namespace

Result<> check_account_layout() {
    slurm::TaskId id{7, 9, nullptr};
    const std::unique_ptr<Account, void (*)(void*)> account(slurm::jobacctinfo_create(&id),
                                                            slurm::jobacctinfo_destroy);
    const std::size_t size = account ? slurm::slurm_xsize(account.get()) : 0;

    // Each test makes the next safe. The arrays are empty until slurmd has learnt the TRES.
    const auto arrays_are_in_place = [&] {
        return account->tres_count == 0 ||
               (account->tres_list == nullptr && account->in.max.task != nullptr &&
                account->out.min.node != nullptr && account->out.total != nullptr &&
                account->in.max.task[0] == id.task && account->out.min.node[0] == id.node &&
                account->out.total[0] == INFINITE64);
    };
    if (size == sizeof(Account) && account->dataset == -1 && arrays_are_in_place()) return {};
    return fail(fmt::format(
        "Slurm's struct jobacctinfo is not laid out as expected ({} bytes, against our {}), so "
        "accounting stands down and jobs run without it; rebuild Highwater against this Slurm, "
        "and if that does not help, check plugins/slurm_internals.hpp",
        size, sizeof(Account)));
}

std::vector<Account*> accounts_in(xlist* tasks) {
    std::vector<Account*> accounts;
    accounts.reserve(static_cast<std::size_t>(slurm_list_count(tasks)));
    auto* const iterator = slurm_list_iterator_create(tasks);
    while (void* account = slurm_list_next(iterator))
        accounts.push_back(static_cast<Account*>(account));
    slurm_list_iterator_destroy(iterator);
    return accounts;
}

OwnSlots OwnSlots::find() {
    return {find_slot("fs", "mem_pss"),  find_slot("fs", "mem_low"),  find_slot("fs", "mem_high"),
            find_slot("fs", "mem_node"), find_slot("gres", "gpumem"), find_slot("gres", "gpuutil")};
}

void set_slot(const Account& account, const Direction& direction, int slot,
              std::optional<std::uint64_t> current, std::optional<std::uint64_t> peak) {
    if (!has_slot(account, slot)) return;
    direction.total[slot] = current.value_or(INFINITE64);
    direction.max.value[slot] = direction.min.value[slot] = peak.value_or(INFINITE64);
}

void raise_slot(const Account& account, const Direction& direction, int slot,
                std::uint64_t current) {
    if (!has_slot(account, slot) || current == INFINITE64) return;
    const std::uint64_t peak = direction.max.value[slot];
    set_slot(account, direction, slot, current,
             peak == INFINITE64 ? current : std::max(peak, current));
}

std::optional<std::uint64_t> slot_total(const Account& account, const Direction& direction,
                                        int slot) {
    if (!has_slot(account, slot) || direction.total[slot] == INFINITE64) return std::nullopt;
    return direction.total[slot];
}

void fill_account(Account& account, const TaskFigures& task, const OwnSlots& slots) {
    const auto& need = task.need;
    set_slot(account, account.in, slurm::mem, whole_kib(task.current_need),
             need ? whole_kib(need->estimate) : std::nullopt);
    set_slot(account, account.in, slurm::vmem, whole_kib(task.virtual_size),
             whole_kib(task.virtual_peak));

    // At a task's exit Slurm turns the total into the peak for the two slots above only.
    const auto set_peak = [&](const Direction& direction, int slot,
                              const std::optional<Bytes>& size) {
        set_slot(account, direction, slot, whole_kib(size), whole_kib(size));
    };
    set_peak(account.out, slurm::mem, task.charged_peak);
    set_peak(account.in, slots.pss, task.pss_peak);
    set_peak(account.in, slots.low, need ? std::optional(need->low) : std::nullopt);
    set_peak(account.in, slots.high, need ? need->high : std::nullopt);

    // This counts the nodes whose last reading came in time. If this one's does, it becomes 1.
    if (has_slot(account, slurm::pages) && !slot_total(account, account.out, slurm::pages)) {
        account.out.total[slurm::pages] = 0;
    }

    if (task.io) {
        raise_slot(account, account.in, slurm::disk, task.io->read.count);
        raise_slot(account, account.out, slurm::disk, task.io->written.count);
    }
    if (task.major_faults) raise_slot(account, account.in, slurm::pages, *task.major_faults);
    if (task.frequency) account.frequency = *task.frequency;
    if (task.cpu) {
        raise_slot(account, account.in, slurm::cpu,
                   static_cast<std::uint64_t>(task.cpu->total() / 1ms));

        // Slurm adds the fraction from the task's rusage, which divides the total a little
        // differently. A second that has only just begun here may not have begun there.
        const auto whole_seconds = [](Microseconds time) {
            return static_cast<std::uint64_t>(std::max<Microseconds>(time - 250ms, 0us) / 1s);
        };
        account.user_seconds = whole_seconds(task.cpu->user);
        account.system_seconds = whole_seconds(task.cpu->system);
    }
}

void withhold_current_need(Account& account) {
    if (has_slot(account, slurm::mem)) account.in.total[slurm::mem] = INFINITE64;
}

void set_node_need(Account& account, const OwnSlots& slots, const std::optional<Need>& need) {
    const auto size = need ? whole_kib(need->estimate) : std::nullopt;
    set_slot(account, account.in, slots.node, size, size);
}

void set_gpu_use(Account& account, const OwnSlots& slots, const StepGpuUse& use) {
    set_slot(account, account.in, slots.gpu_memory, whole_kib(use.held), whole_kib(use.peak));
    set_slot(account, account.in, slots.gpu_utilization, use.utilization, use.mean_utilization);
}

void fill_last_account(Account& account, const OwnSlots& slots, const Record& record) {
    const StepRecord& step = record.steps.front();
    if (step.out_of_memory() && step.tasks.size() == 1 && step.tasks.front().need) {
        const Need& need = *step.tasks.front().need;
        set_slot(account, account.in, slurm::mem, whole_kib(need.estimate),
                 whole_kib(need.estimate));
        set_slot(account, account.in, slots.high, whole_kib(need.high), whole_kib(need.high));
    }
    if (step.out_of_memory()) set_node_need(account, slots, record.usage.need);

    const OutTres tres = cells_for(record);
    const auto set = [&](int slot, const OutCells& cells) {
        if (!has_slot(account, slot)) return;
        account.out.max.value[slot] = cells.max.value_or(INFINITE64);
        account.out.min.value[slot] = cells.min.value_or(INFINITE64);
        account.out.total[slot] = cells.total.value_or(INFINITE64);
    };
    set(slurm::pages, tres.pages);
    set(slurm::node, tres.node);
    set(slurm::vmem, tres.vmem);
    set(slots.node, tres.mem_node);
    set(slots.high, tres.mem_high);
    set(slots.low, tres.mem_low);
    set(slots.pss, tres.mem_pss);
    set(slots.gpu_memory, tres.gpu_memory);
    set(slots.gpu_utilization, tres.gpu_utilization);
}

void fill_job_account(Account& account, const Snapshot& snapshot) {
    if (!snapshot.job_need || !snapshot.job_need->high) return;
    const auto most = whole_kib(*snapshot.job_need->high + snapshot.stepd);
    set_slot(account, account.in, slurm::mem, most, most);
}

}  // namespace highwater
