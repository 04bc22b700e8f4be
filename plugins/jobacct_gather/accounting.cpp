#include "plugins/jobacct_gather/accounting.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "plugins/task_epilog.hpp"

namespace highwater {
namespace {

// Slurm's task lock is held meanwhile, so only a small step is read afresh for sstat.
constexpr std::size_t most_tasks_read_for_sstat = 16;
constexpr Milliseconds refresh_timeout = 400ms;
constexpr Milliseconds still_fresh = 250ms;

// OverMemoryKill is given no reading older than this.
constexpr Milliseconds too_old_to_kill = 1s;

bool kills_over_memory() { return slurm::slurm_conf.job_acct_oom_kill != 0; }

// Slurm takes the fraction of a second from a task's rusage, and the whole seconds too unless ours
// are more. So we give none unless orphans add some: `reaped` can be a few milliseconds above the
// rusage, and 1.002 s would turn Slurm's 0.998 s into 1.998 s.
std::uint64_t whole_seconds(Microseconds reaped, Microseconds orphans) {
    const auto more = std::chrono::round<std::chrono::seconds>(orphans);
    return more > 0s ? static_cast<std::uint64_t>((reaped + more) / 1s) : 0;
}

// Without its last reading, a task may have needed all that it was ever charged for. Unlike
// memory.stat, the peak counter is read without a lock, and Slurm reads it on this thread too.
void allow_for_missed_end(TaskFigures& task) {
    if (const auto peak = parse_number(text_of(task.peak_counter))) {
        task.charged_peak = Bytes{*peak};
        if (!task.need) task.need.emplace();
        keep_larger(task.need->estimate, Bytes{*peak});
    }
    if (task.need) task.need->high.reset();
}

}  // namespace

Accounting::~Accounting() {
    on_task_epilog_ended({});
    devices_.reset();
    if (!started_) return;
    monitor_.finish();
    monitor_.stop();
}

// The thread starts here and not at load, when slurmstepd has yet to fork the tasks.
void Accounting::add_task(pid_t pid, const slurm::TaskId& id) {
    if (!std::exchange(started_, true)) {
        reaping_thread_ = std::this_thread::get_id();
        monitor_.start(setup_);
    }
    first_process_.try_emplace(id.task, pid);
    cgroups_.add(pid, id, launched_);
    monitor_.add_task({id.task, pid});
}

void Accounting::launch(const Accounts& accounts) {
    slots_ = OwnSlots::find();
    devices_.emplace(accounts.front()->tres_count, setup_.log);
    launched_ = true;  // only now, since later polls rely on `devices_`
    monitor_.launch();
    if (!monitor_.launched()) return;
    reaper_.emplace();
    on_task_epilog_ended([this] { reaper_->skip_other_children(); });
}

Accounting::Accounts Accounting::accounts_to_fill(xlist* tasks, bool from_reaper) const {
    Accounts accounts = accounts_in(tasks);
    std::erase_if(accounts, [&](const slurm::Account* account) {
        // Slurm lets go of its lock between a task's last poll and taking its account away. Another
        // thread's poll must not put a running task's figures back.
        if (!from_reaper && finished_.contains(account->pid)) return true;
        const auto first = first_process_.find(account->id.task);
        return first == first_process_.end() || first->second != account->pid;
    });
    return accounts;
}

void Accounting::poll(xlist* tasks, bool profile) {
    const bool from_reaper = profile && std::this_thread::get_id() == reaping_thread_;
    const Accounts accounts = accounts_to_fill(tasks, from_reaper);
    if (accounts.empty() || (!launched_ && !from_reaper)) return;

    Accounts ended;
    if (!launched_) {
        launch(accounts);
    } else if (from_reaper) {
        ended = finish_reaped(accounts);
    } else {
        refresh_if_wanted(accounts.size(), profile);
    }

    // There is no snapshot while the off switch is set.
    const auto snapshot = monitor_.latest();
    if (snapshot) fill(accounts, ended, *snapshot);
    filled_from_ = snapshot;
    if (snapshot && ended.size() == accounts.size()) fill_last(*accounts.front());

    // Like the stock plugins, we give the node's figures to the first account that is left.
    using Occasion = Devices::Occasion;
    const Occasion exit = ended.size() == accounts.size() ? Occasion::last_exit : Occasion::exit;
    devices_->read(snapshot, ended.empty() ? Occasion::poll : exit);
    devices_->fill_node(*accounts.front());
    for (slurm::Account* account : accounts) devices_->fill_task(*account);

    if (profile && TaskProfile::wanted()) {
        for (slurm::Account* account : ended.empty() ? accounts : ended) {
            profile_.add_row(*account, *devices_);
        }
    }
    if (snapshot && kills_over_memory()) enforce_limit(accounts, *snapshot);
}

void Accounting::fill_last(slurm::Account& account) {
    if (const auto record = monitor_.record()) fill_last_account(account, slots_, *record);
}

Accounting::Accounts Accounting::finish_reaped(const Accounts& accounts) {
    if (!reaper_) return {};
    std::vector<pid_t> processes;
    for (const slurm::Account* account : accounts) processes.push_back(account->pid);
    const auto missing = reaper_->missing(processes);
    const auto usage = reaper_->newly_reaped();

    // A task can be reaped a while before Slurm takes its account away.
    std::erase_if(reaped_,
                  [&](const auto& entry) { return std::ranges::count(missing, entry.first) == 0; });
    if (missing.size() == reaped_.size() + 1) {
        for (const pid_t pid : missing) reaped_.try_emplace(pid, usage);
    }

    Accounts ended;
    finished_.clear();
    for (slurm::Account* account : accounts) {
        // An extern step without a process is polled on this thread only when it ends.
        if (account->pid != 0 && std::ranges::count(missing, account->pid) == 0) continue;
        monitor_.finish_task(account->id.task);
        finished_.insert(account->pid);
        ended.push_back(account);
    }
    return ended;
}

void Accounting::refresh_if_wanted(std::size_t task_count, bool profile) {
    const bool for_reader =
        profile ? TaskProfile::wanted() : task_count <= most_tasks_read_for_sstat;
    if (!(for_reader || kills_over_memory()) || Clock::now() - refreshed_at_ < still_fresh) return;

    const auto snapshot = monitor_.latest();
    monitor_.refresh(for_reader || (snapshot && !snapshot->from_cgroups), refresh_timeout);
    refreshed_at_ = Clock::now();
}

void Accounting::fill(const Accounts& accounts, const Accounts& ended, const Snapshot& snapshot) {
    if (&snapshot == filled_from_.get() && ended.empty()) return;
    slurm::Account* staying = nullptr;
    for (slurm::Account* account : accounts) {
        const TaskFigures* figures = snapshot.task(account->id.task);
        if (figures == nullptr) continue;
        if (std::ranges::count(ended, account) > 0) {
            fill_ended(*account, *figures);
        } else {
            fill_account(*account, *figures, slots_);
            if (staying == nullptr) staying = account;
        }
        set_node_need(*account, slots_, std::nullopt);
        if (snapshot.gpus_are_ours) set_gpu_use(*account, slots_, {});
    }
    slurm::Account& for_node = staying != nullptr ? *staying : *accounts.front();
    set_node_need(for_node, slots_, snapshot.job_need);
    if (!snapshot.gpus_are_ours) return;

    // In a finished step's row, the total is of the nodes' peaks.
    StepGpuUse gpus = snapshot.gpus;
    if (staying == nullptr) {
        gpus.held = gpus.peak;
        gpus.utilization = gpus.mean_utilization;
    }
    set_gpu_use(for_node, slots_, gpus);
}

// The reaped task's counters are exact to its last instant, but leave out any processes that it
// orphaned. The sampled ones have those, so the larger is the better.
void Accounting::fill_ended(slurm::Account& account, TaskFigures figures) const {
    if (!figures.ended) allow_for_missed_end(figures);

    const auto found = reaped_.find(account.pid);
    if (found == reaped_.end() || !found->second) return fill_account(account, figures, slots_);

    const ReapedUsage& reaped = *found->second;
    if (reaped.io) {
        const IoCounts sampled = figures.io.value_or(IoCounts{});
        figures.io = {std::max(sampled.read, reaped.io->read),
                      std::max(sampled.written, reaped.io->written)};
    }
    figures.major_faults = std::max(figures.major_faults.value_or(0), reaped.major_faults);
    if (!figures.cpu || figures.cpu->total() < reaped.cpu.total()) figures.cpu = reaped.cpu;
    fill_account(account, figures, slots_);

    // The cgroup and rusage divide the same total a little differently.
    const Microseconds orphans = figures.cpu->total() - reaped.cpu.total();
    const Microseconds in_system =
        std::clamp(figures.cpu->system - reaped.cpu.system, 0us, orphans);
    account.system_seconds = whole_seconds(reaped.cpu.system, in_system);
    account.user_seconds = whole_seconds(reaped.cpu.user, orphans - in_system);
}

// slurmd also enforces the limit, by adding up the steps' totals, so an old one is withheld.
void Accounting::enforce_limit(const Accounts& accounts, const Snapshot& snapshot) {
    const bool fresh = Clock::now() - snapshot.needs_read_at < too_old_to_kill;
    Bytes need;
    Bytes virtual_size;
    for (slurm::Account* account : accounts) {
        if (!fresh) withhold_current_need(*account);
        const TaskFigures* figures = snapshot.task(account->id.task);
        if (figures == nullptr) continue;
        need += figures->current_need.value_or(Bytes{});
        virtual_size += figures->virtual_size.value_or(Bytes{});
    }
    if (fresh) slurm::jobacct_gather_handle_mem_limit(need.count, virtual_size.count);
}

void Accounting::end_polling() {
    devices_.reset();  // Slurm is about to unload the plugins that it calls
    monitor_.finish();
}

}  // namespace highwater
