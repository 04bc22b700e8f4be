// jobacct_gather/highwater: the entry points that Slurm looks up. They only delegate.

#include <optional>

#include "plugins/barrier.hpp"
#include "plugins/jobacct_gather/accounting.hpp"
#include "plugins/jobacct_gather/accounts.hpp"

namespace {

using namespace highwater;

// Slurm calls add_task, poll_data and endpoll one at a time, under its task lock. This is set
// only in slurmstepd, and is not destroyed at exit, when Slurm's threads may still be running.
Accounting* accounting = nullptr;

void load() {
    const bool in_step = slurm::in_slurmstepd();
    if (!in_step && !slurm::in_slurmd()) return;

    // slurmd speaks once for all its steps.
    Settings settings;
    for (const Error& error : apply_gather_params(settings, slurm::gather_params())) {
        if (!in_step) slurm_error("highwater: JobAcctGatherParams: %s", error.message.c_str());
    }
    if (const auto layout = check_account_layout(); !layout) {
        log_for_admin(layout.error().message);
    } else if (in_step && library_matches()) {
        accounting = new Accounting(basic_setup(std::move(settings)));
    } else if (!in_step && !TaskCgroups::prepare()) {
        log_for_admin(
            "Slurm has no memory cgroups here, so the need is sampled PSS, which misses "
            "spikes; enable the memory controller to cure that");
    }
}

template <class Body>
int with_accounting(const char* entry_point, Body&& body) noexcept {
    return accounting == nullptr ? 0 : catch_exceptions(entry_point, [&] { body(*accounting); });
}

}  // namespace

HIGHWATER_EXPORT const char plugin_name[] = "Highwater job accounting " HIGHWATER_VERSION;
HIGHWATER_EXPORT const char plugin_type[] = "jobacct_gather/highwater";
HIGHWATER_EXPORT const std::uint32_t plugin_version = SLURM_VERSION_NUMBER;

HIGHWATER_EXPORT int init() noexcept { return catch_exceptions("init", load); }

HIGHWATER_EXPORT int fini() noexcept {
    return catch_exceptions("fini", [] { delete std::exchange(accounting, nullptr); });
}

HIGHWATER_EXPORT int jobacct_gather_p_add_task(pid_t pid, slurm::TaskId* id) noexcept {
    return with_accounting("add_task", [&](Accounting& step) { step.add_task(pid, *id); });
}

HIGHWATER_EXPORT void jobacct_gather_p_poll_data(xlist* tasks, std::uint64_t container,
                                                 bool profile) noexcept {
    if (tasks == nullptr || container == NO_VAL64) return;  // the tasks are still being added
    with_accounting("poll_data", [&](Accounting& step) { step.poll(tasks, profile); });
}

HIGHWATER_EXPORT int jobacct_gather_p_endpoll() noexcept {
    return with_accounting("endpoll", [](Accounting& step) { step.end_polling(); });
}

// This one comes without Slurm's lock, so it touches nothing but the published snapshot.
HIGHWATER_EXPORT void jobacct_gather_p_stat_job(slurm::Account* account) noexcept {
    catch_exceptions("stat_job", [&] {
        auto& monitor = StepMonitor::of_this_step();
        if (account == nullptr || !monitor.refresh(false, 1s)) return;
        if (const auto snapshot = monitor.latest()) fill_job_account(*account, *snapshot);
    });
}
