// One run of a job over all its nodes, whether the figures come from the nodes' own records or
// from Slurm's accounting.
#pragma once

#include "common/record/record.hpp"

namespace highwater {

// Which plugin gathered the figures in Slurm's accounting.
enum class Gatherer { highwater, highwater_pss, stock, unknown };

// What Slurm's accounting adds about a run.
struct JobAccount {
    std::string cluster;
    std::string state;  // its first word, such as "CANCELLED"
    std::string node_list;
    std::string comment;
    std::optional<WallTime> submitted;
    std::optional<WallTime> started;
    std::optional<WallTime> ended;
    Milliseconds elapsed{};
    std::uint32_t nodes = 1;
    std::uint32_t cpus = 1;  // these three count all its nodes together
    std::uint32_t gpus = 0;
    std::optional<Bytes> memory;
    bool uneven = false;  // its nodes had different shares of `memory`

    Gatherer gatherer = Gatherer::unknown;
    std::uint32_t measured_nodes = 0;  // the most that any step with figures ran on
    bool need_is_upper_bound = false;  // the need adds up peaks that may never have coincided
    bool may_be_cache = false;         // a stock plugin's MaxRSS, for a job that used files
    bool between_polls = false;        // a stock plugin's MaxRSS, read only as the job started
};

struct JobRecord {
    // Never empty. Accounting keeps only the extremes over a job's nodes, so it yields the node
    // that needed the most, with all the steps, and the fullest node if that is another.
    std::vector<Record> nodes;
    std::optional<JobAccount> account;
    bool running = false;

    static JobRecord of(Record node, bool running = false);

    [[nodiscard]] const JobFacts& facts() const { return nodes.front().job; }
    [[nodiscard]] bool covers_every_node() const;
    [[nodiscard]] bool out_of_memory() const;

    // The node that needed the most, and the one that needed the most of its own share. They
    // differ only if the shares do, as they can under --mem-per-cpu.
    [[nodiscard]] const Record& largest() const;
    [[nodiscard]] const Record& fullest() const;

    // The largest node's need over the mean. It takes the records of two nodes or more.
    [[nodiscard]] std::optional<double> imbalance() const;
};

}  // namespace highwater
