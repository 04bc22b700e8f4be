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
    const LimitUse use = memory.limit_use(whole_job_);
    const auto limit = use.limit ? use.limit : requested_;
    if (!use.need || !limit || *use.need < scaled(*limit, warning_->percent / 100.0)) return;

    const auto list_processes = [&] {
        auto pids = memory.processes();
        std::erase(pids, getpid());  // on v1, slurmstepd is in the step's cgroup
        return pids;
    };
    std::exchange(warning_, std::nullopt)->give({*use.need, *limit, list_processes});
}

}  // namespace highwater
