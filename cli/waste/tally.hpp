// Sums up any number of runs by group and by week, in a bounded amount of memory.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cli/waste/most_wasteful.hpp"
#include "common/advice/series.hpp"
#include "common/slurm/ended_runs.hpp"

namespace highwater::waste {

// As --sort takes them, in the order of Resource.
constexpr std::array<const char*, 3> resource_names{"memory", "cpu", "gpu"};

// No one request suits all of a user's or an account's jobs, so the advice is for the job name
// that could free the most in the group.
struct NextTime {
    std::string job_name;
    std::string user;  // empty in a report by name, where the advice covers every user's runs
    Advice advice;
};

struct Group {
    std::string name;
    Waste waste;
    std::optional<NextTime> next_time;
};

struct Summary {
    std::string by;  // "user", "account", "partition" or "name"
    Resource sort = Resource::memory;
    Period period;
    Waste total;
    std::vector<Group> groups;        // the most wasteful of `sort` first
    Waste ungrouped;                  // the small groups for which there was no room
    std::map<WallTime, Waste> weeks;  // by their Mondays, from the first in which a job ended
    bool may_be_hidden = false;  // an ordinary user asked for everyone's jobs and got their own
};

class Tally {
public:
    static constexpr std::size_t most_groups = 50'000;
    static constexpr std::size_t most_series = 10'000;

    Tally(std::string by, Period period, Policy policy, Resource sort = Resource::memory);

    // `user` is the login name of its owner.
    void add(const Run& run, const std::string& user, bool whole_nodes);

    [[nodiscard]] Summary summary() const;

private:
    // One user's runs of one name, within a group.
    struct NamedSeries {
        std::string group;
        std::string job_name;
        std::string user;
        Waste waste;

        // It takes several KiB. Held in place, it would slow every search of the table.
        std::unique_ptr<Series> series = std::make_unique<Series>(Series::without_spreads());
    };

    [[nodiscard]] std::string group_of(const Run& run, const std::string& user) const;

    Summary sums_;  // without the groups
    Policy policy_;
    MostWasteful<Group> groups_;
    MostWasteful<NamedSeries> series_{most_series};
};

}  // namespace highwater::waste
