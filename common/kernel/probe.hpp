// slurmstepd's end of the kernel probe: tells it which cgroups to watch, and collects their peaks.
// No call here blocks. They are plain system calls, so that libbpf is not loaded into Slurm.
#pragma once

#include <memory>

#include "common/kernel/cgroup.hpp"
#include "common/kernel/probe_maps.h"
#include "common/kernel/probe_status.hpp"
#include "common/model/observation.hpp"

namespace highwater {

// Whether the program that a status names is still in the kernel. Only root can tell.
bool probe_is_attached(const ProbeStatus& status);

class Probe {
public:
    static Result<std::shared_ptr<Probe>> open(const ProbeStatus& status);

    [[nodiscard]] bool is_attached() const { return probe_is_attached(status_); }

    // How many steps in a row have found the probe wrong.
    [[nodiscard]] std::uint64_t disagreements() const;
    void note_verdict(bool right);

private:
    friend class ProbedCgroup;

    ProbeStatus status_;
    Descriptor node_;
    Descriptor cgroups_;
    Descriptor collected_;
    Descriptor runtimes_;
    Descriptor in_use_;
};

// A cgroup that the probe watches for as long as this lives.
class ProbedCgroup {
public:
    enum class Kind { task, step, job };

    // For the job, `cgroup` is the step's too: each step collects the job's peaks for itself.
    static Result<std::unique_ptr<ProbedCgroup>> watch(std::shared_ptr<Probe> probe,
                                                       const CgroupPath& cgroup, Kind kind);
    ProbedCgroup(std::shared_ptr<Probe> probe, probe_key key);
    ProbedCgroup(const ProbedCgroup&) = delete;
    ProbedCgroup& operator=(const ProbedCgroup&) = delete;
    ~ProbedCgroup();

    // What is new since the last call.
    ProbeReading collect();

    [[nodiscard]] bool has_news() const;

    // A job can have more cgroups, dying ones included, than the probe can read.
    [[nodiscard]] bool is_overwhelmed() const { return overwhelmed_; }

private:
    [[nodiscard]] std::optional<probe_entry> entry() const;
    [[nodiscard]] bool runtime_followed_limit(std::uint32_t number) const;

    std::shared_ptr<Probe> probe_;
    probe_key key_;
    std::uint64_t collected_ = 0;
    probe_process largest_{};
    std::uint32_t runtimes_read_ = 0;
    bool heap_follows_limit_ = false;
    bool overwhelmed_ = false;
};

}  // namespace highwater
