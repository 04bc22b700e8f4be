// The facts of one run of a job, over all its nodes: what it asked for, what it used, how it ended
// and who measured it. They hold no advice and depend on no setting.
//
// The nodes' records turn into this type here, and sacct's rows in common/slurm/sacct_run.hpp.
#pragma once

#include <span>

#include "common/facts/gpus.hpp"
#include "common/record/footprint.hpp"

namespace highwater {

// From the least trustworthy to the most. Accounting stores these numbers, so they never change.
enum class Measurer { nobody = 0, stock_plugin = 1, pss = 2, samples = 3, probe = 4 };

enum class RunEnding { running, completed, failed, cancelled, timed_out };

// What Slurm gave the run, and when. Only accounting knows all of it.
struct Allocation {
    std::string node_list;
    std::uint32_t nodes = 1;
    std::uint32_t cpus = 0;  // these three count all its nodes together; 0 CPUs means unknown
    std::uint32_t gpus = 0;
    std::optional<Bytes> memory;

    std::string state;  // sacct's first word, such as "CANCELLED"; empty if it was not asked
    std::string comment;
    std::optional<WallTime> submitted;
    std::optional<WallTime> started;
    std::optional<WallTime> ended;
    Milliseconds elapsed{};
    bool unlimited_time = false;  // otherwise a missing `JobFacts::time_limit` is unknown
};

// The CPU time of a run or a step, with what it is set against.
struct CpuUse {
    Microseconds time{};
    Milliseconds elapsed{};
    std::optional<std::uint32_t> cpus = {};
    std::uint32_t nodes = 1;  // that `time` and `cpus` cover

    // As in seff: the CPU time over the CPUs times the elapsed time. It passes 1 where tasks are
    // not confined to their CPUs.
    [[nodiscard]] std::optional<double> efficiency() const;
};

// One step, over all its nodes. A size is that of the node on which it was the largest.
struct RunStep {
    std::string id;
    std::optional<std::string> name;
    std::uint32_t nodes = 1;
    std::uint32_t tasks = 1;
    WallTime started;
    WallTime ended;  // or when it was last seen

    std::optional<Bytes> share;
    std::optional<MemoryOption> own_option;  // of its srun
    std::optional<Footprint> own_footprint;  // for each unit of that option

    std::optional<Need> need;
    std::optional<Bytes> largest_task;
    std::optional<Bytes> all_tasks;    // the sum of every task's peak
    std::optional<Bytes> job_on_node;  // the whole job's need meanwhile; only accounting keeps it
    std::optional<Bytes> address_space;
    Trend trend = Trend::changing;
    std::optional<CpuUse> cpu;
    std::optional<Bytes> gpu_peak;  // of its own processes, measured as the run's is

    std::optional<Ending> ending;  // missing while it runs
    Kills kills;
    bool whole = true;                 // its last figures arrived
    bool need_is_upper_bound = false;  // it adds up peaks that may never have coincided
};

struct NodeNeed {
    std::string node;  // empty if accounting cannot tell which
    Bytes need;
    std::optional<Bytes> share;
};

struct Run {
    // What it asked for. `job.requested` is the largest share of a node or, where only accounting
    // is at hand, the mean.
    JobFacts job;
    Allocation allocation;
    bool uneven_shares = false;
    std::optional<unsigned> allowed_ram_percent;  // the limit's part of the request

    // What it used. `job.node` needed the most, and `fullest` needed the most of its own share.
    std::optional<Need> need;
    std::optional<NodeNeed> fullest;
    std::optional<JobFootprint> footprint;
    std::optional<Bytes> address_space;
    std::optional<Bytes> cache_shortfall;
    bool heap_follows_limit = false;
    std::optional<CpuUse> cpu;
    RunGpus gpus;
    std::vector<RunStep> steps;

    // How it ended. A run can complete though something in it was killed.
    RunEnding ending = RunEnding::completed;
    Kills kills;

    // How far to trust the figures.
    Measurer measurer = Measurer::nobody;
    std::uint32_t measured_nodes = 0;
    bool whole = true;                      // every step's last figures arrived
    bool need_is_upper_bound = false;       // it adds up peaks that may never have coincided
    bool footprint_is_upper_bound = false;  // it was worked out from such a need
    bool may_be_cache = false;              // a stock plugin's figure, for a job that used files
    bool has_unlisted_steps = false;        // a record lists only so many
    bool has_unseen_runs = false;           // it was requeued, and its earlier runs are not at hand
    bool from_history = false;              // its owner can have edited the figures

    // For a command that ran outside Slurm, and so has no id: the file that it was read from.
    std::string file;

    // What to call it in a list of runs.
    [[nodiscard]] std::string label() const { return file.empty() ? job.id_text() : file; }

    // Whether one of our own plugins measured it.
    [[nodiscard]] bool measured() const { return measurer > Measurer::stock_plugin; }

    // Whether the job's request was too small, as opposed to an srun's own option or the node.
    [[nodiscard]] bool killed_by_request() const;
    [[nodiscard]] bool killed_by_step_option() const;

    // Whether it failed in a way of its own. That can have been followed by a requeue.
    [[nodiscard]] bool failed_without_kill() const {
        return ending == RunEnding::failed && !kills.any();
    }

    // How the need moved in the steps that were killed or, if none was, in the whole run.
    [[nodiscard]] Trend trend() const;

    // Null if the run has no such step.
    [[nodiscard]] const RunStep* step(std::string_view id) const;

    // Sets `ending`, `kills` and `whole` from the steps and from the state, if that is known.
    void sum_up_steps();
};

// An extern step is on every node, but holds next to nothing unless it has adopted processes.
constexpr Bytes idle_extern_step = mib(16);

// From the records of some or all of a run's nodes, of which there must be one at least.
Run run_of(std::span<const Record> nodes);
Run run_of(const Record& node);

// The node that needed the most, and the one that needed the most of its own share. They differ
// only if the shares do, as they can under --mem-per-cpu.
const Record& largest_node(std::span<const Record> nodes);
const Record& fullest_node(std::span<const Record> nodes);

// The part of its share that a node needed.
std::optional<double> share_used(const Record& node);

Measurer measurer_of(const Record& node);

}  // namespace highwater
