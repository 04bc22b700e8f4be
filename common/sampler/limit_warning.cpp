#include "common/sampler/limit_warning.hpp"

namespace highwater {

// The batch step speaks for the job, whose other steps its script has started.
LimitWarning::LimitWarning(const StepSetup& setup) {
    if (!setup.recording) return;
    warning_ = setup.warning;
    whole_job_ = setup.recording->step == "batch";
    requested_ = whole_job_ ? setup.recording->job.requested : setup.recording->request.share;
}

void LimitWarning::check(const MemorySource& memory) {
    if (!warning_) return;
    const MemoryStatus status = memory.status();
    const auto need = whole_job_ ? status.job_need : status.step_need;
    const auto enforced = whole_job_ ? status.job_limit : status.step_limit;
    const auto limit = enforced ? enforced : requested_;
    if (!need || !limit || need->low < scaled(*limit, warning_->percent / 100.0)) return;

    const auto list_processes = [&] {
        auto pids = memory.processes();
        std::erase(pids, getpid());  // on v1, slurmstepd is in the step's cgroup
        return pids;
    };
    std::exchange(warning_, std::nullopt)->give({need->low, *limit, list_processes});
}

}  // namespace highwater
