// advise --apply: resizes the tasks of an array that have yet to start.
#pragma once

#include <string>
#include <vector>

#include "common/advice/series.hpp"
#include "common/advice/sizing.hpp"
#include "common/slurm/site.hpp"

namespace highwater::cli {

// What the array's finished tasks have shown.
struct FinishedTasks {
    static constexpr const char* family = "array";  // they belong together, whatever their name

    PastRuns past;
    JobShape shape;
    Per form = Per::node;  // of their request
    uid_t owner = 0;
    std::string node;  // where one of them ran

    void add(const Run& run, const Policy& policy);
};

// Returns a line of the report for each size that the pending tasks had.
Result<std::vector<std::string>> resize_pending_tasks(std::uint32_t array,
                                                      const FinishedTasks& finished,
                                                      const Series& series, const Site& site);

}  // namespace highwater::cli
