// What Highwater knows about one job on one node. docs/record.md describes its JSON form.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/gpu_use.hpp"
#include "common/model/memory.hpp"
#include "common/model/process.hpp"
#include "common/record/policy.hpp"
#include "common/record/request.hpp"

namespace highwater {

constexpr int record_format = 1;

enum class Source { cgroup_v1, cgroup_v2, pss };

// Whose memory ran out.
enum class OomScope { step, job, node };

struct OomVictim {
    pid_t pid = 0;
    std::string name;  // any bytes
    WallTime time;     // when the kill was noticed
    OomScope scope = OomScope::job;
    std::optional<std::uint64_t> log_sequence = std::nullopt;  // the kill's number in /dev/kmsg
};

// One cgroup's life: the job's, or that of a step's tasks.
struct Usage {
    std::optional<Need> need;
    std::optional<MeasuredBy> measured_by;
    std::optional<Bytes> charged_peak;
    std::optional<Bytes> limit;           // also missing if there is no limit
    std::optional<Bytes> throttle_limit;  // memory.high, likewise
    std::optional<Bytes> dirty_peak;      // page cache that was dirty or under writeback
    std::optional<Moment> peak;
    std::optional<Moment> latest;
    std::optional<std::uint64_t> limit_hits;
    std::optional<Bytes> refaulted;
    std::optional<Microseconds> some_stalled;
    std::optional<Microseconds> all_stalled;
    std::optional<CpuTime> cpu;
    std::vector<Moment> timeline;

    // The rest comes from the processes and the kernel's log.
    std::optional<PeakProcess> peak_process;
    std::optional<Bytes> mapped_files;      // whichever cgroup was charged for them
    std::optional<Bytes> locked_files;      // only those that another cgroup was charged for
    std::optional<Bytes> uncharged_shared;  // shared memory that another cgroup was charged for
    std::optional<Bytes> reread_files;      // files read over and over, whoever had cached them
    std::optional<Bytes> address_space;     // of the process that had the most: its VmPeak
    bool heap_follows_limit = false;  // a runtime such as a JVM sized its heap by the memory limit
    std::optional<Bytes> pss_peak;
    std::optional<Bytes> huge_pages_peak;  // hugetlbfs, which is no part of the need
    std::optional<Bytes> read;             // by read() and its like, from cache or not
    std::optional<std::uint64_t> oom_kills;
    std::vector<OomVictim> oom_victims;
};

std::optional<Bytes> estimate_of(const Usage& usage);

struct TaskRecord {
    std::uint32_t id = 0;
    std::optional<Need> need;
    std::optional<Bytes> charged_peak;
    std::optional<Bytes> pss_peak;
    std::optional<CpuTime> cpu;
};

// How a step's tasks ended. The worst of them counts, and the later in this list is the worse.
// "Cancelled" is death by SIGINT, SIGTERM or SIGKILL, so it includes a time limit.
enum class Ending { completed, cancelled, failed };

// From a status as wait() gives it.
Ending ending_of(int wait_status);

// What a step was given on a node.
struct StepRequest {
    std::optional<Bytes> share;

    // Set if the step's srun had a memory option of its own. Otherwise the step's share follows
    // the job's request.
    std::optional<MemoryOption> own_option;

    bool whole_job = false;  // its srun made the allocation, so there is no other step
};

// Whether a step of this id was started by an srun that the job ran.
bool is_srun(std::string_view step);

struct StepRecord {
    std::string id;                   // "0", "batch", "extern" or "interactive"
    std::optional<std::string> name;  // as sacct's JobName; any bytes
    WallTime started;
    WallTime updated;     // when it ended or, if it is partial, its last checkpoint
    bool partial = true;  // still running, or its slurmstepd died
    bool stale = false;   // a reading was overdue, so some figures are older than `updated`
    Usage usage;
    std::optional<Bytes> remote_numa;      // the most held on NUMA nodes away from its CPUs
    std::optional<Bytes> gpu_peak;         // the most that its own processes held on one card
    std::vector<ProcessRecord> processes;  // the largest, when PSS was at its peak
    std::vector<TaskRecord> tasks;
    StepRequest request;
    std::optional<Ending> ending;

    [[nodiscard]] bool out_of_memory() const { return usage.oom_kills > 0U; }
};

// What Slurm says about the job.
struct JobFacts {
    std::uint32_t id = 0;
    std::string node;
    uid_t uid = 0;
    std::optional<std::string> name;  // any bytes
    std::optional<std::string> account;
    std::optional<std::string> partition;
    std::optional<std::uint32_t> node_count;
    std::optional<std::uint32_t> restart_count;
    std::optional<std::uint32_t> cpus;  // on this node, as is the next
    std::optional<Bytes> requested;
    std::optional<Bytes> requested_per_cpu;  // if the job asked with --mem-per-cpu
    std::optional<Bytes> requested_per_gpu;  // if the job asked with --mem-per-gpu
    std::optional<Microseconds> time_limit;  // as it stood when a step began

    // For an array task 123_4, these are 123 and 4. For a component 123+1, the leader is 123.
    std::optional<std::uint32_t> array_id;
    std::optional<std::uint32_t> array_task;
    std::optional<std::uint32_t> het_leader;
    std::optional<std::uint32_t> het_offset;

    // The request, in the form in which it was made.
    [[nodiscard]] std::optional<MemoryOption> option() const;

    // As sacct prints it: "123", "123_4" or "123+1".
    [[nodiscard]] std::string id_text() const;
};

// How much had to fit under a memory limit.
struct Footprint {
    Bytes held;  // the need, slurmstepd, and what was pinned but charged to another cgroup
    Bytes most;  // the same at the need's high bound, with the files that it kept using

    void cover(const Footprint& other) {
        keep_larger(held, other.held);
        keep_larger(most, other.most);
    }
};

// Raises a footprint to cover another. Either may be unknown.
template <class T>
void cover(std::optional<T>& kept, const std::optional<T>& other) {
    if (kept && other) kept->cover(*other);
    if (!kept) kept = other;
}

// Each step measures this while it runs, and the job's is the highest. Steps hand the same figures
// to Slurm's accounting, which is why the advice is the same from either source.
struct JobFootprint {
    Footprint node;
    std::optional<Footprint> unit;  // for each CPU or GPU, if the job asked that way

    void cover(const JobFootprint& other) {
        node.cover(other.node);
        highwater::cover(unit, other.unit);
    }
};

// The least that a job should ask for, headroom included but not yet rounded.
struct LeastRequest {
    Bytes per_node;
    std::optional<Bytes> per_unit;  // for each CPU or GPU, if the job asked that way
};

struct Record {
    JobFacts job;
    std::optional<Source> source;
    std::optional<std::string> cgroup;  // the folder of the job's memory cgroup, while it ran

    // The job's cgroup, less what slurmstepd is charged. `charged_peak` is the kernel's own.
    Usage usage;
    std::optional<std::string> peak_step;    // the id of the step that ran `usage.peak_process`
    std::optional<Bytes> stepd;              // slurmstepd's charge at the peak
    std::optional<std::string> memory_stat;  // the last reading, as the kernel wrote it

    // It had dirty pages, on a node with NFS, Lustre or the like. They may have been for that.
    bool may_write_to_network = false;

    std::optional<JobFootprint> footprint;
    std::vector<GpuUse> gpus;  // those that it was given or used, in order of their index

    // The site's policy when the record was written, and what that led to. They are kept for the
    // record's readers, and are no facts about the run.
    Policy policy;
    std::optional<LeastRequest> least_request;

    std::vector<StepRecord> steps;  // in order of their start
    std::uint64_t steps_omitted = 0;

    // A job ends with its script. Its extern step lasts a moment longer, which does not count.
    [[nodiscard]] bool partial() const;
    [[nodiscard]] bool stale() const;

    // Whether the need is only the highest PSS that was sampled, so that nothing rules a spike out.
    [[nodiscard]] bool by_sampled_pss() const {
        return source == Source::pss && !usage.need.value_or(Need{}).high;
    }

    // Null if the record does not list it.
    [[nodiscard]] const StepRecord* step(std::string_view id) const;
};

// The adviser's answer, as a record's JSON carries it. It is written, and never read back.
struct Suggestion {
    std::optional<LeastRequest> least;  // for a record that has no `least_request` yet
    std::optional<std::string> option;
    std::optional<std::uint64_t> mem_mib;
    std::optional<std::uint64_t> mem_per_cpu_mib;
    std::optional<std::uint64_t> mem_per_gpu_mib;
    std::optional<std::uint64_t> with_cache_mib;
    std::optional<bool> is_minimum;
    std::optional<std::string> step;  // one that was killed at its own srun's limit
    std::optional<std::string> step_option;
};

// A record lists this many steps at most. The others still count towards the job's figures.
constexpr std::size_t most_steps = 64;
constexpr std::size_t most_victims = 32;

// For one step's record. A kill proves that the limit was full, though no reading may have shown
// it.
void raise_need_to_limit_hit(Record& record);

// Adds what another step saw of the same job. Each step watches the job's cgroup while it runs,
// so the job's peak is the highest that any of them saw, never a sum.
void merge_into(Record& record, Record other);

}  // namespace highwater
