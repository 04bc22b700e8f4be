// Writes our figures into Slurm's accounts, one for each task. Slurm's "unset" appears only here.
#pragma once

#include <vector>

#include "common/base/result.hpp"
#include "common/record/record.hpp"
#include "common/sampler/snapshot.hpp"
#include "plugins/slurm_internals.hpp"

namespace highwater {

// Makes an account the way Slurm does, and looks for its known values where we expect them.
Result<> check_account_layout();

std::vector<slurm::Account*> accounts_in(xlist* tasks);

// The slots of our optional TRES, or -1 for those that AccountingStorageTRES does not list.
struct OwnSlots {
    int pss = -1;
    int low = -1;
    int high = -1;
    int node = -1;
    int gpu_memory = -1;
    int gpu_utilization = -1;

    static OwnSlots find();
};

// `current` goes to the total. The minimum compares tasks, so it is this task's maximum too.
void set_slot(const slurm::Account& account, const slurm::Direction& direction, int slot,
              std::optional<std::uint64_t> current, std::optional<std::uint64_t> peak);

// For a figure whose peak is the highest that was ever set.
void raise_slot(const slurm::Account& account, const slurm::Direction& direction, int slot,
                std::uint64_t current);

std::optional<std::uint64_t> slot_total(const slurm::Account& account,
                                        const slurm::Direction& direction, int slot);

void fill_account(slurm::Account& account, const TaskFigures& task, const OwnSlots& slots);

void withhold_current_need(slurm::Account& account);

// The node's figure goes to one account, so that sacct's total counts each node once.
void set_node_need(slurm::Account& account, const OwnSlots& slots, const std::optional<Need>& need);

// Likewise the step's figures on its GPUs, which belong to no one task.
void set_gpu_use(slurm::Account& account, const OwnSlots& slots, const StepGpuUse& use);

// For the last task to end, from the step's record: this node's measurements, and the need that a
// kill has proved.
void fill_last_account(slurm::Account& account, const OwnSlots& slots, const Record& record);

// For --mem-update, which shrinks the job's limit to this: too low a figure would kill the job.
void fill_job_account(slurm::Account& account, const Snapshot& snapshot);

}  // namespace highwater
