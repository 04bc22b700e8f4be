// Sums up any number of runs in a fixed amount of memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/jobs/assessment.hpp"

namespace highwater::cli {

// Sizes, counted in classes less than 0.4% wide. There are under 15,000 classes.
class Spread {
public:
    void add(Bytes size);

    // The size that this share of all are at or below: its class's largest, and so never too low.
    [[nodiscard]] std::optional<Bytes> quantile(double share) const;
    [[nodiscard]] std::optional<Bytes> least() const { return least_; }
    [[nodiscard]] std::uint64_t count() const { return count_; }

private:
    struct Class {
        std::uint64_t count = 0;
        Bytes largest;
    };
    std::map<std::uint64_t, Class> classes_;
    std::optional<Bytes> least_;
    std::uint64_t count_ = 0;
};

struct Series {
    static constexpr std::size_t most_named = 20;

    std::uint64_t runs = 0;  // that have ended
    std::uint64_t unfinished = 0;
    Spread needs;
    Spread requests;
    std::uint64_t upper_bounds = 0;
    std::map<Gatherer, std::uint64_t> gatherers;

    std::uint64_t killed = 0;
    std::vector<std::string> killed_ids;  // the first `most_named`

    std::optional<Bytes> mem;  // the highest advice for any run
    std::string mem_set_by;    // that run

    double requested_gib_hours = 0;
    double node_hours = 0;  // of the runs whose request is known

    void add(const AccountedJob& job, const Assessment& assessment);

    // Had every run asked for `mem`. It is negative if that is more than they did ask for.
    [[nodiscard]] std::optional<double> freed_gib_hours() const;
};

std::vector<std::string> series_lines(const Series& series);
std::string series_json(const Series& series);

}  // namespace highwater::cli
