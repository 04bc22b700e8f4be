// Finds the job that a user has named, in the best source that has it.
#pragma once

#include <string>
#include <vector>

#include "cli/jobs/records.hpp"
#include "common/advice/series.hpp"
#include "common/slurm/run_sources.hpp"

namespace highwater::cli {

enum class Origin { node, file, history, accounting };

// The job's latest run.
struct FoundJob {
    Run run;
    Origin origin = Origin::accounting;
    std::string path = {};  // of the record, the archive or the history

    std::vector<Record> nodes = {};  // those on which it was measured; none from accounting
    std::size_t unrecorded = 0;      // nodes whose record was not found
    std::optional<SacctJob> rows = {};
    std::optional<Record> this_node = {};  // beside accounting, which has the other nodes

    Policy policy = {};
    std::optional<Advice> advice = {};  // which also weighs the job's earlier runs
    std::size_t earlier_runs = 0;
    std::size_t earlier_kills = 0;

    // With the other tasks of its array, or the other components of its heterogeneous job.
    std::size_t family = 1;

    // If the job was named by its array's id: all the array's tasks.
    std::optional<Series> array = {};

    // The nodes' records tell the cards apart, even where `run` is from accounting.
    [[nodiscard]] RunGpus gpus() const;
};

struct JobSearch {
    std::string from;  // "node", "history", "accounting" or an archive; empty: whichever is best
    std::optional<std::string> dir;
    Milliseconds timeout = 20s;

    // A program gets this node's record whenever there is one, without a wait for slurmdbd. If root
    // runs it, it never gets figures that the job's owner can edit, unless it asks for them.
    bool for_program = false;
};

Result<FoundJob> find_job(const Target& target, const JobSearch& search);

// From the records of one run on one node or more. `site` has today's policy, if it is known.
FoundJob job_from_records(std::vector<Record> nodes, Origin origin, std::string path,
                          const Site& site);

}  // namespace highwater::cli
