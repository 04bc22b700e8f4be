// How much to ask for before a job has run, going by earlier runs of its kind. --mem-auto,
// advise --apply and backtest all decide here.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "common/facts/run.hpp"

namespace highwater {

struct JobShape {
    std::uint32_t nodes = 1;
    std::uint32_t cpus = 1;                   // on all its nodes together
    std::optional<std::uint32_t> tasks = {};  // accounting does not always tell

    [[nodiscard]] std::uint32_t cpus_per_node() const { return std::max(1U, cpus / nodes); }
};

// What names that differ only by a sample or a number have in common. It is empty for a name that
// says nothing about the work, such as "wrap".
std::string name_family(std::string_view name);

struct PastRun {
    std::string family;
    JobShape shape;
    std::uint32_t job = 0;
    Bytes need;             // on a node, without headroom
    bool completed = true;  // if not, it may have needed more
    Bytes request = {};     // on a node
    bool failed = false;    // without a kill, so perhaps because it looked at its limit
    bool measured = true;   // a stock plugin's figure counts for nothing, unless there was a kill
    bool idle = false;      // it counts as completed since it sat flat until its time limit

    static auto fields(auto& self) {
        return std::tie(self.family, self.shape, self.job, self.need, self.completed, self.request,
                        self.failed, self.measured, self.idle);
    }
};

// Missing if the adviser has nothing to say about the run.
std::optional<PastRun> past_run(const Run& run, const JobShape& shape, Policy policy);

struct Sizing {
    MemoryOption option;  // the request itself, if that stands
    std::size_t runs = 0;
    Bytes largest;                          // of their needs
    std::optional<Bytes> failed_with = {};  // a request that keeps the size up
    bool too_small = false;                 // one of the runs would not have fitted in the request
};

class PastRuns {
public:
    // For the full rule. With fewer runs, only a gross excess is cut.
    static constexpr std::size_t fewest = 3;
    static constexpr std::size_t latest = 200;  // that count, of each kind

    // Takes runs from the oldest to the newest.
    void add(PastRun run);

    [[nodiscard]] Sizing size(const std::string& family, const JobShape& shape,
                              const MemoryOption& request) const;

    // Those that still count.
    [[nodiscard]] std::vector<PastRun> all() const;

private:
    // By family, nodes and CPUs.
    std::map<std::tuple<std::string, std::uint32_t, std::uint32_t>, std::deque<PastRun>> kinds_;
};

}  // namespace highwater
