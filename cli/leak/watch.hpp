// Follows a daemon from sample to sample, and through its restarts.
#pragma once

#include "cli/leak/job_count.hpp"
#include "cli/leak/journal.hpp"

namespace highwater::leak {

struct Target {
    std::string name = "slurmd";
    std::optional<pid_t> pid;
    JobCounter counter;  // if empty, the one that suits the daemon, if any does
    bool counts_jobs = true;
    std::optional<std::string> dir;  // the state folder, in place of the site's
};

class Watch {
public:
    Watch(Target target, Journal journal);

    // The error's code is ESRCH if the process is not running.
    Result<> take_sample();

    [[nodiscard]] const std::vector<Sample>& samples() const { return journal_.samples(); }

    // "slurmd (pid 812)".
    [[nodiscard]] const std::string& subject() const { return subject_; }

private:
    [[nodiscard]] Result<cli::Process> locate() const;
    [[nodiscard]] JobCounter counter_for(const cli::Process& process) const;
    Result<> count_jobs(const cli::Process& process, Sample& sample);

    Target target_;
    Journal journal_;
    cli::ProcessTable processes_;
    std::string subject_;
    bool has_complained_ = false;
};

}  // namespace highwater::leak
