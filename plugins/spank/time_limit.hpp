// A job's time limit. SPANK has no item for it, and Slurm puts it only in the environment of a task
// that it has already forked. So the task hands it back through a page that it shares with
// slurmstepd until its exec.
#pragma once

#include <sys/mman.h>

#include <atomic>

#include "common/slurm/job_variables.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

class TimeLimit {
public:
    TimeLimit() {
        void* const page = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED) return;

        // Where shared memory gets huge pages, the job would be charged 2 MiB for this one.
        madvise(page, sizeof(Shared), MADV_NOHUGEPAGE);
        shared_ = new (page) Shared;
    }
    TimeLimit(const TimeLimit&) = delete;
    TimeLimit& operator=(const TimeLimit&) = delete;
    ~TimeLimit() {
        if (shared_ != nullptr) munmap(shared_, sizeof(Shared));
    }

    // For the task_init hook.
    void note_in_task(spank_t spank) const {
        if (shared_ == nullptr) return;
        shared_->start = job_number(spank, "SLURM_JOB_START_TIME").value_or(0);
        shared_->end = job_number(spank, "SLURM_JOB_END_TIME").value_or(0);
    }

    [[nodiscard]] std::optional<Microseconds> value() const {
        if (shared_ == nullptr) return std::nullopt;
        return time_limit_between(shared_->start.load(), shared_->end.load());
    }

private:
    struct Shared {
        std::atomic<std::uint32_t> start = 0;
        std::atomic<std::uint32_t> end = 0;
    };
    Shared* shared_ = nullptr;
};

}  // namespace highwater
