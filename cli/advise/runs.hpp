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
    Suggestion suggestion;
};

struct ChosenRuns {
    static constexpr std::size_t most_groups = 10'000;

    bool pooled = true;                          // the user has said that they belong together
    bool by_name = false;                        // whether to fill in `groups`
    std::optional<std::vector<ListedRun>> list;  // filled in if it is set

    Series all;

    // By name and, unless they are pooled, by owner: two users' "test" are not the same job.
    using GroupKey = std::pair<std::string, std::optional<uid_t>>;
    std::map<GroupKey, Series> groups;
    std::uint64_t ungrouped_runs = 0;  // whose names came after the first `most_groups`

    void add(const JobRecord& run);

    // Whether one figure for them all means anything.
    [[nodiscard]] bool have_one_figure() const { return pooled || groups.size() <= 1; }
};

}  // namespace highwater::cli
