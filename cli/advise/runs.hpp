// The runs that `advise` was asked about, summed up together and by name.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "common/advice/series.hpp"

namespace highwater::cli {

struct ListedRun {
    std::string id;
    std::string name;
    std::string state;
    std::optional<WallTime> started;
    std::optional<MemoryOption> request;
    std::optional<Bytes> need;
    std::optional<Advice> advice;
};

struct ChosenRuns {
    static constexpr std::size_t most_groups = 10'000;

    Policy policy;
    bool site_retries = false;
    bool by_name = false;                        // whether to fill in `groups`
    bool by_owner = false;                       // two users' "test" are not the same job
    bool belong_together = true;                 // the user has named each of them, with no pattern
    std::optional<std::vector<ListedRun>> list;  // filled in if it is set

    Series all;
    bool without_request = false;  // some ran where Slurm does not schedule memory

    using GroupKey = std::pair<std::string, std::optional<uid_t>>;
    std::map<GroupKey, Series> groups;
    std::uint64_t ungrouped_runs = 0;  // whose names came after the first `most_groups`

    // `name` is what its group goes by.
    void add(const Run& run, const std::string& name);

    // Whether one figure for them all means anything. It also does if a pattern has matched names
    // that differ only by a sample.
    [[nodiscard]] bool have_one_figure() const;
};

}  // namespace highwater::cli
