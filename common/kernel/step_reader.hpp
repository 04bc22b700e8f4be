// Reads the cgroups of one step: the job's, the step's and each task's. It decides nothing.
#pragma once

#include "common/kernel/control_file.hpp"
#include "common/kernel/probe.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "common/kernel/stat_flush.hpp"

namespace highwater {

// One cgroup's files, and the probe's entry for it.
class CgroupReader {
public:
    CgroupReader(CgroupPath path, PeakCounter peak, StatFlush flush = {});

    // `from_the_start` is false if the cgroup may already have given memory back.
    void use_probe(std::unique_ptr<ProbedCgroup> probed, bool from_the_start);

    // What the probe has seen so far is still in the next reading, and then it is let go.
    void leave_probe() { leaving_probe_ = probed_ != nullptr; }
    void drop_probe() { probed_.reset(); }

    std::optional<CgroupReading> read();

    // A look between two readings, which restarts neither the peak counter nor the probe.
    std::optional<MemoryReading> peek();

    // Before a last reading, since no later one would show what it missed.
    void flush_stat() const { flush_.force(); }

    // Whether a reading would differ from `earlier`. This is much cheaper than taking one.
    [[nodiscard]] bool has_changed(const MemoryReading& earlier);

    // Whether the OOM killer has been at work since this was last asked. Only v2 says.
    std::optional<bool> has_new_oom_event();

    // Once the cgroup is gone, the last figures stand.
    void read_cpu();
    void read_details();

    [[nodiscard]] const CgroupPath& path() const { return path_; }
    [[nodiscard]] const Cgroup& files() const { return *files_; }
    [[nodiscard]] const std::optional<CpuTime>& cpu() const { return cpu_; }
    [[nodiscard]] const CgroupDetails& details() const { return details_; }
    [[nodiscard]] bool overwhelms_probe() const { return probed_ && probed_->is_overwhelmed(); }

private:
    CgroupPath path_;
    std::unique_ptr<Cgroup> files_;
    StatFlush flush_;
    MemoryReading latest_;
    std::unique_ptr<Cgroup> files_to_peek_at_ = open_cgroup(path_);  // opened on first use
    std::unique_ptr<ProbedCgroup> probed_;
    bool probed_since_last_reading_ = false;
    bool leaving_probe_ = false;
    std::optional<std::uint64_t> oom_events_;
    std::optional<CpuTime> cpu_;
    CgroupDetails details_;
};

class StepReader {
public:
    // Missing if the step has no memory cgroup. `step` is its name, such as "extern".
    static std::optional<StepReader> find(const std::vector<pid_t>& tasks, std::string_view step,
                                          const std::string& proc);

    // The first observation. Take it while the tasks wait to be released.
    StepStart start();

    // Has the probe watch every cgroup, or none.
    Result<> use_probe(const std::shared_ptr<Probe>& probe, bool from_the_start);
    void leave_probe();
    void drop_probe();

    // Returns the last task's index, if Slurm has moved it to another cgroup since the start.
    std::optional<std::uint32_t> follow_last_task();

    // Only v1 needs this, and so only there is it known.
    std::optional<std::uint64_t> read_node_huge_faults();

    // What the whole node has read again after evicting it, since start(). Likewise only for v1,
    // which does not count that for each cgroup on older kernels, such as RHEL 8.10 to 9.2.
    [[nodiscard]] std::optional<Bytes> node_refaults() const;

    // Null if the task has no cgroup of its own: it is the only one, or shares a cgroup with others
    // as under Slurm's linux plugin.
    CgroupReader* task(std::size_t index) { return tasks_.at(index).get(); }
    [[nodiscard]] const CgroupReader* task(std::size_t index) const {
        return tasks_.at(index).get();
    }

    // The cgroup's path as the kernel's log gives it.
    [[nodiscard]] const std::string& step_path() const { return step_path_; }

    CgroupReader job;
    CgroupReader step;

private:
    StepReader(CgroupFinder finder, const StepCgroups& cgroups, std::vector<pid_t> tasks,
               const std::string& proc);
    void for_each_cgroup(void (CgroupReader::*visit)());

    CgroupFinder finder_;
    std::string step_path_;
    std::vector<pid_t> pids_;
    std::vector<std::unique_ptr<CgroupReader>> tasks_;
    mutable ControlFile vmstat_;
    std::optional<Bytes> node_refaults_at_start_;
    std::weak_ptr<Probe> probe_;
};

// What a job's slurmstepds hold together. On v1 they have no cgroups of their own.
StepdSample read_stepds(const CgroupPath& job, Clock::time_point now);

}  // namespace highwater
