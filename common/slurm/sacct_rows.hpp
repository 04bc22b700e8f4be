// The rows that sacct prints about a job and its steps.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/facts/cells.hpp"

namespace highwater {

// What the rows of a job and of a step have in common.
struct SacctRow {
    std::string state;  // its first word, such as "CANCELLED"
    std::optional<WallTime> started;
    std::optional<WallTime> ended;
    std::string node_list;
    std::uint32_t nodes = 1;
    std::uint32_t cpus = 1;  // these three count all its nodes together
    std::uint32_t gpus = 0;
    std::optional<Bytes> memory;
    std::optional<MemoryOption> option;  // from its command line, if that explains `memory`
    Milliseconds elapsed{};
    std::optional<Microseconds> cpu_time = {};  // a job's is the sum over the steps that have ended

    [[nodiscard]] bool running() const { return started && !ended; }
    [[nodiscard]] std::optional<Bytes> memory_per_node() const;
};

// Peaks, each of the step's largest task unless it says otherwise.
struct StepFigures {
    std::optional<Bytes> task;  // MaxRSS
    std::optional<Bytes> low;
    std::optional<Bytes> high;
    std::optional<Bytes> pss;
    std::optional<Bytes> charged;  // which no stock plugin gives
    std::optional<Bytes> virtual_size;
    std::optional<Bytes> all_tasks;  // the sum of every task's peak
    std::optional<Bytes> node;       // the whole job's simultaneous need on one of its nodes
    std::string largest_node;        // where that was
    Bytes read_and_written;          // by all its tasks

    std::optional<Bytes> gpu_memory;               // gres/gpumem
    std::optional<std::uint64_t> gpu_utilization;  // the sum of every task's highest percentage

    StepCells cells;
    std::string fullest_node;  // the name of `cells.fullest`
};

struct SacctStep : SacctRow {
    std::string id;
    std::string name;
    std::uint32_t tasks = 1;
    std::optional<Ending> ending;
    StepFigures figures;
};

struct SacctJob : SacctRow {
    JobFacts facts;
    std::string cluster;
    std::string user;
    std::string account;
    std::string partition;
    std::string comment;
    std::string submit_line;
    std::uint32_t requested_cpus = 1;  // `cpus` is rounded up to whole cores or nodes
    std::optional<WallTime> submitted;
    bool unlimited_time = false;
    bool made_by_srun = false;
    bool asked_for_whole_nodes = false;  // on its command line; #SBATCH lines are not kept
    std::vector<SacctStep> steps;
};

// Gathers sacct's rows into runs, and holds one at a time. A job that was resized has a row for
// each size, and these are joined.
class SacctParser {
public:
    // A name, a comment and a command line may hold newlines, so a row ends with the cluster.
    static constexpr std::string_view fields =
        "JobID,JobIDRaw,State,ExitCode,Submit,Start,End,ElapsedRaw,NNodes,NTasks,AllocTRES,UID,"
        "NodeList,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInTot,TRESUsageOutMax,"
        "TRESUsageOutMaxNode,TRESUsageOutMin,TRESUsageOutTot,User,Account,Partition,JobName,"
        "Comment,SubmitLine,ReqCPUS,TotalCPU,TimelimitRaw,Cluster";

    using Handler = std::function<void(SacctJob&&)>;

    SacctParser(std::string delimiter, Handler take)
        : delimiter_(std::move(delimiter)), take_(std::move(take)) {}

    void add_line(std::string_view line);
    void finish();

private:
    void add_row();
    void finish_job();

    std::string delimiter_;
    Handler take_;
    std::string row_so_far_;
    std::size_t delimiters_so_far_ = 0;
    std::vector<std::string_view> cells_;
    std::optional<SacctJob> job_;
    std::map<std::pair<std::string, std::uint32_t>, SacctJob> resized_;  // by cluster and id
};

// Replaces `cells` by the row's. There is always one, and empty ones count.
void split_cells(std::string_view row, std::string_view delimiter,
                 std::vector<std::string_view>& cells);

// From the fields of the same names, which sstat has too.
StepFigures parse_running_figures(std::string_view in_max, std::string_view in_max_node,
                                  std::string_view out_max);

}  // namespace highwater
