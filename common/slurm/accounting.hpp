// What Slurm's accounting holds about jobs, read through sacct and sstat.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/record/record.hpp"

namespace highwater {

// What the rows of a job and of a step have in common.
struct Allocation {
    std::string state;  // its first word, such as "CANCELLED"
    std::optional<WallTime> started;
    std::optional<WallTime> ended;
    std::uint32_t nodes = 1;
    std::optional<Bytes> memory;  // on all its nodes together

    [[nodiscard]] bool out_of_memory() const { return state == "OUT_OF_MEMORY"; }
    [[nodiscard]] bool running() const { return started && !ended; }
    [[nodiscard]] std::optional<Bytes> memory_per_node() const;
};

// Peaks, each of the step's largest task unless it says otherwise.
struct StepFigures {
    std::optional<Bytes> task;  // MaxRSS
    std::optional<Bytes> low;
    std::optional<Bytes> high;
    std::optional<Bytes> pss;
    std::optional<Bytes> charged;    // which no stock plugin gives
    std::optional<Bytes> all_tasks;  // the sum of every task's peak
    std::optional<Bytes> node;       // the whole job's simultaneous need on its fullest node
    std::string fullest_node;
};

struct AccountedStep : Allocation {
    std::string id;
    std::uint32_t tasks = 1;
    StepFigures figures;
};

struct AccountedJob : Allocation {
    JobFacts facts;  // `node` is the list of all its nodes
    Milliseconds elapsed{};
    std::vector<AccountedStep> steps;
};

using JobHandler = std::function<void(AccountedJob&&)>;

// Gathers sacct's rows into jobs, and holds one job at a time.
class SacctParser {
public:
    // The name comes last, because it may hold newlines.
    static constexpr std::string_view fields =
        "JobID,JobIDRaw,State,Start,End,ElapsedRaw,NNodes,NTasks,AllocTRES,UID,NodeList,"
        "TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInTot,TRESUsageOutMax,JobName";

    SacctParser(std::string delimiter, JobHandler take)
        : delimiter_(std::move(delimiter)), take_(std::move(take)) {}

    void add_line(std::string_view line);
    void finish();

private:
    std::string delimiter_;
    JobHandler take_;
    std::optional<AccountedJob> job_;
};

// Runs sacct with these options to choose the jobs.
Result<> for_each_accounted_job(const std::vector<std::string>& selection, Milliseconds time_limit,
                                const JobHandler& take);

// slurmdbd has no figures for a step until it ends, so this asks the nodes, through sstat.
// They answer only the job's owner and operators.
Result<> add_running_steps(AccountedJob& job, Milliseconds time_limit);

// PrivateData hides other users' jobs, so sacct cannot tell those from jobs that never were.
Error no_such_job(std::string_view id);

}  // namespace highwater
