// One piece of advice for any number of runs, summed up in a bounded amount of memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "common/advice/advice.hpp"

namespace highwater {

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

struct SeriesAdvice {
    Advice advice;       // in the form that the last run asked in
    std::string set_by;  // the run that called for it
};

// Counts of the runs that have been added.
struct SeriesCounts {
    std::uint64_t runs = 0;  // that have ended
    std::uint64_t yet_to_end = 0;
    std::uint64_t measured = 0;
    std::uint64_t cut_short = 0;  // failed, cancelled, timed out, or killed when the node ran out
    std::uint64_t killed = 0;
    std::uint64_t replaced_kills = 0;  // a later run got further with more memory
    std::uint64_t upper_bounds = 0;
    std::uint64_t may_be_cache = 0;
    std::uint64_t partly_measured = 0;  // on only some of their nodes
    std::map<Gatherer, std::uint64_t> gatherers;
};

class Series {
public:
    static constexpr std::size_t most_named = 20;

    // One whose needs() and requests() stay empty, since those take most of a series' memory.
    static Series without_spreads();

    // Takes runs from accounting, in the order in which they were submitted.
    void add(const std::string& id, const JobRecord& run, const std::optional<Advice>& advice);

    // The highest advice for any run that completed, or was killed and not made good since. A run
    // that was cut short counts only if it had already needed more, or if there is no other.
    [[nodiscard]] std::optional<SeriesAdvice> advice() const;

    [[nodiscard]] const SeriesCounts& counts() const { return counts_; }
    [[nodiscard]] const std::vector<std::string>& killed_ids() const { return killed_ids_; }

    // On the node that needed the most. Runs that were cut short count only if there is no other.
    [[nodiscard]] const Spread& needs() const;
    [[nodiscard]] const Spread& requests() const { return requests_; }
    [[nodiscard]] double requested_gib_hours() const { return requested_gib_hours_; }

    // Had every run asked as advised. It is negative if that is more than they did ask for.
    [[nodiscard]] std::optional<double> freed_gib_hours() const;

private:
    // The highest advice for some runs, in each of the three forms.
    struct Highest {
        std::map<Per, SeriesAdvice> by_form;
        Bytes need;
        std::uint64_t runs = 0;

        void add(const Highest& other);
    };
    static Highest in_every_form(const std::string& id, const JobRecord& run, const Advice& advice);

    void count(const std::string& id, const JobRecord& run);
    void add_kill(const JobRecord& run, const Advice& advice, Highest its);
    void replace_kills(const JobRecord& success);

    SeriesCounts counts_;
    std::vector<std::string> killed_ids_;  // the first `most_named`
    bool keeps_spreads_ = true;
    Spread needs_;
    Spread needs_so_far_;
    Spread requests_;
    double requested_gib_hours_ = 0;
    std::map<Per, double> unit_hours_;  // of the runs whose request is known
    Per last_form_ = Per::node;

    Highest settled_;
    Highest cut_short_;
    Highest cut_short_so_far_;

    // By the job's name, the array's task, and the request that was too small.
    using Kill = std::tuple<std::string, std::optional<std::uint32_t>, Bytes>;
    std::map<Kill, Highest> kills_;
};

}  // namespace highwater
