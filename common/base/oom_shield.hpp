// Keeps the OOM killer from taking slurmstepd, and so from hanging its job.
//
// slurmstepd is charged to its job. From Slurm 25.11 its oom_score_adj is -999 and no longer -1000,
// so that it can be killed if it fills the limit itself. But then any allocation at the limit kills
// it, once the job has no other process, and Slurm never hears that the job has ended.
#pragma once

#include <mutex>

#include "common/base/file.hpp"

namespace highwater {

// For std::lock_guard. While any thread holds it, a score of -999 is -1000. Any other score is the
// site's choice or an older Slurm's, and is left alone.
class OomShield {
public:
    // Never destroyed, since a thread that is stuck can outlast the process's exit.
    static OomShield& of_this_process();

    explicit OomShield(const char* score_file);

    void lock();
    void unlock();

private:
    [[nodiscard]] bool replace_score(std::string_view expected, std::string_view wanted) const;

    Descriptor score_;  // kept open, as opening a file is an allocation too
    std::mutex mutex_;
    unsigned holders_ = 0;
    bool raised_ = false;
};

}  // namespace highwater
