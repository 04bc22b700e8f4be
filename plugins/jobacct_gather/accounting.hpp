// The accounting of one step: answers Slurm's polls from the sampler's snapshots.
#pragma once

#include <map>
#include <set>
#include <thread>

#include "common/sampler/step_monitor.hpp"
#include "plugins/jobacct_gather/accounts.hpp"
#include "plugins/jobacct_gather/devices.hpp"
#include "plugins/jobacct_gather/profile.hpp"
#include "plugins/jobacct_gather/reaper.hpp"
#include "plugins/jobacct_gather/task_cgroups.hpp"

namespace highwater {

class Accounting {
public:
    explicit Accounting(StepSetup setup) : setup_(std::move(setup)) {}
    Accounting(const Accounting&) = delete;
    Accounting& operator=(const Accounting&) = delete;
    ~Accounting();

    void add_task(pid_t pid, const slurm::TaskId& id);

    // Slurm polls after the last task is added, on its timer, and after reaping any child, all
    // with `profile` set; and for sstat without it.
    void poll(xlist* tasks, bool profile);

    void end_polling();

private:
    using Accounts = std::vector<slurm::Account*>;

    [[nodiscard]] Accounts accounts_to_fill(xlist* tasks, bool from_reaper) const;
    void launch(const Accounts& accounts);
    Accounts finish_reaped(const Accounts& accounts);
    void refresh_if_wanted(std::size_t task_count, bool profile);
    void fill_last(slurm::Account& account);
    void fill(const Accounts& accounts, const Accounts& ended, const Snapshot& snapshot);
    void fill_ended(slurm::Account& account, TaskFigures figures) const;
    static void enforce_limit(const Accounts& accounts, const Snapshot& snapshot);

    StepSetup setup_;
    StepMonitor& monitor_ = StepMonitor::of_this_step();
    bool started_ = false;
    bool launched_ = false;
    std::thread::id reaping_thread_;

    TaskCgroups cgroups_;
    OwnSlots slots_;
    std::optional<Reaper> reaper_;
    std::optional<Devices> devices_;
    TaskProfile profile_;

    // The extern step has an account for each process that it adopts, all with one task id. The
    // first account of an id carries the figures.
    std::map<std::uint32_t, pid_t> first_process_;
    std::map<pid_t, std::optional<ReapedUsage>> reaped_;
    std::set<pid_t> finished_;  // tasks whose accounts hold their last figures

    std::shared_ptr<const Snapshot> filled_from_;
    Clock::time_point refreshed_at_;
};

}  // namespace highwater
