// What a job's accounting says about its need on its fullest node, and so about --mem.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/advice/advice.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/site.hpp"

namespace highwater::cli {

std::string_view name_of(Gatherer gatherer);

// What a reader should know about such figures. Empty if they are Highwater's own.
std::string_view caveat_of(Gatherer gatherer);

struct Assessment {
    std::optional<Bytes> need;
    bool upper_bound = false;  // `need` adds up peaks that may never have coincided
    Bytes largest_task;
    std::string fullest_node;  // empty if it is not known
    Gatherer gatherer = Gatherer::unknown;
    bool out_of_memory = false;
    bool running = false;

    std::optional<Bytes> mem;
    bool mem_is_minimum = false;  // the job was killed, or has not ended
    bool mem_is_request = false;  // the bound is too loose to improve on what was enough
};

// The most that a step's tasks can have needed together on one node.
std::optional<Bytes> node_bound(const AccountedStep& step);

struct Assessor {
    unsigned headroom_percent = 10;
    bool site_gathers_with_highwater = true;  // also if slurm.conf cannot be read

    static Assessor of(const Site& site);
    [[nodiscard]] Assessment operator()(const AccountedJob& job) const;
};

}  // namespace highwater::cli
