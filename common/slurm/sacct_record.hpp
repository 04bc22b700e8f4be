// Turns sacct's rows into the same record that a node keeps, as far as they go.
#pragma once

#include "common/record/job_record.hpp"
#include "common/slurm/sacct_rows.hpp"
#include "common/slurm/site.hpp"

namespace highwater {

// What the rows do not say about the site that made them.
struct SiteHabits {
    unsigned headroom_percent = 10;
    bool gathers_with_highwater = true;  // also if slurm.conf cannot be read
    bool may_count_cache = true;         // any plugin but jobacct_gather/linux
    Milliseconds poll_interval = 30s;    // 0 if Slurm does not poll
    double allowed_ram_space = 1;

    static SiteHabits of(const Site& site);
};

JobRecord record_of(const SacctJob& job, const SiteHabits& site);

// The most that a step's tasks can have needed together on one node.
std::optional<Bytes> node_bound(const SacctStep& step);

}  // namespace highwater
