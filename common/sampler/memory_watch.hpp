// Samples the cgroups of one step: the job's, the step's and each task's.
#pragma once

#include "common/kernel/control_file.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "common/model/pace.hpp"
#include "common/sampler/job_watch.hpp"
#include "common/sampler/snapshot.hpp"

namespace highwater {

class MemoryWatch {
public:
    MemoryWatch(CgroupFinder finder, const StepCgroups& cgroups,
                const std::vector<TaskIdentity>& tasks, const std::string& proc);

    // Reads the step and the job, and the tasks if the step has changed enough to be worth it.
    // Returns how much went on in the step since the sample before.
    Bytes sample() { return take_sample(std::nullopt, false); }
    Bytes sample_every_task() { return take_sample(std::nullopt, true); }

    // The task's last reading. It is then left out of samples.
    Bytes finish_task(std::size_t index);

    void read_cpu();
    void read_details();

    // Null if the task shares a cgroup with others, as it does under Slurm's linux plugin.
    [[nodiscard]] const WatchedCgroup* task(std::size_t index) const;
    [[nodiscard]] const WatchedCgroup& step() const { return step_; }
    [[nodiscard]] const JobWatch& job() const { return job_; }
    [[nodiscard]] const std::string& step_path() const { return step_path_; }
    [[nodiscard]] Clock::time_point tasks_read_at() const { return tasks_read_at_; }

    // Rises whenever a figure may have changed.
    [[nodiscard]] std::uint64_t changes() const { return changes_; }

    [[nodiscard]] Usage step_usage() const;

private:
    struct Task {
        std::unique_ptr<WatchedCgroup> cgroup;
        bool ended = false;
    };

    Sample begin_sample();
    Bytes take_sample(std::optional<std::size_t> one_task, bool every_task);
    void follow_last_task();
    [[nodiscard]] bool tasks_are_due(Clock::time_point now) const;

    CgroupFinder finder_;
    std::string step_path_;
    ControlFile vmstat_;
    Sample start_;
    JobWatch job_;
    WatchedCgroup step_;
    Timeline timeline_;

    std::vector<Task> tasks_;  // empty for a single task, whose figures are the step's
    pid_t last_task_ = 0;
    Bytes change_since_tasks_read_;
    Clock::time_point tasks_read_at_;
    std::uint64_t changes_ = 0;
};

}  // namespace highwater
