// One piece of advice for any number of runs, summed up in a bounded amount of memory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "common/advice/advice.hpp"
#include "common/advice/spread.hpp"

namespace highwater {

struct SeriesAdvice {
    Advice advice;       // in the form that the last run asked in
    std::string set_by;  // the run that called for it
};

// A smaller request, for runs of which only a few need much, with --mem-retry to catch those.
struct RetryOffer {
    MemoryOption option;
    std::uint64_t retried_runs = 0;
    double freed_gib_hours = 0;  // beyond what the advice frees
};

// Counts of the runs that have been added.
struct SeriesCounts {
    std::uint64_t runs = 0;  // that have ended
    std::uint64_t yet_to_end = 0;
    std::uint64_t with_figures = 0;
    std::uint64_t cut_short = 0;  // failed, cancelled, timed out, or killed when the node ran out
    std::uint64_t killed = 0;
    std::uint64_t replaced_kills = 0;  // a later run got further with more memory
    std::uint64_t upper_bounds = 0;
    std::uint64_t may_be_cache = 0;
    std::uint64_t partly_measured = 0;  // on only some of their nodes
    std::uint64_t from_history = 0;
    std::uint64_t by_pss = 0;
    std::uint64_t by_stock_plugin = 0;
};

class Series {
public:
    static constexpr std::size_t most_named = 20;

    // So many runs that sat flat until their time limit show what the job needs.
    static constexpr std::uint64_t fewest_idle_timeouts = 3;

    // One whose needs() and requests() stay empty, since those take most of a series' memory.
    static Series without_spreads();

    // Takes runs from the oldest to the newest. Returns false for one that has no part in it.
    bool add(const Run& run, const std::optional<Advice>& advice);

    // The highest advice for any run that completed, or was killed and not made good since. A run
    // that was cut short counts only if it had already needed more, or if there is no other. A
    // stock plugin's run counts only if none of its name was measured.
    [[nodiscard]] std::optional<SeriesAdvice> advice() const;

    // Only if that would reserve much less, even with the killed runs.
    [[nodiscard]] std::optional<RetryOffer> retry_offer() const;

    [[nodiscard]] const SeriesCounts& counts() const { return counts_; }
    [[nodiscard]] const std::vector<std::string>& killed_ids() const { return killed_ids_; }

    // How many of the runs that were cut short count as if they had completed.
    [[nodiscard]] std::uint64_t idle_timeouts() const;

    // On the node that needed the most. Runs that were cut short, and after them a stock plugin's,
    // count only if there is no other.
    [[nodiscard]] const Spread& needs() const;
    [[nodiscard]] const Spread& needs_of_cut_short() const { return needs_so_far_; }
    [[nodiscard]] const Spread& stock_figures() const { return stock_needs_; }
    [[nodiscard]] const Spread& requests() const { return requests_; }
    [[nodiscard]] double requested_gib_hours() const { return requested_gib_hours_; }

    // Had every run asked as advised. It is negative if that is more than they did ask for.
    [[nodiscard]] std::optional<double> freed_gib_hours() const;

private:
    // The highest advice for some runs, in each of the three forms.
    struct Highest {
        std::array<SeriesAdvice, 3> by_form;
        Bytes need;
        std::uint64_t runs = 0;

        void add(const Highest& other);
    };
    static Highest in_every_form(const Run& run, const Advice& advice);
    static Highest keeping_request(const Run& run);

    // Runs that were cut short: with their requests kept, and going by their figures so far.
    struct CutShort {
        Highest kept;
        Highest so_far;
    };

    struct Name {
        bool was_measured = false;
        Highest stock;
        Bytes largest_failed;  // request
        Highest least_passed;  // that request, kept
    };

    // The runs that called for one size.
    struct SizeClass {
        std::uint64_t runs = 0;
        double unit_hours = 0;
    };

    void count(const Run& run);
    void add_cut_short(const Run& run, const Advice& advice);
    void add_completed(const Run& run, const Advice& advice, Name* name);
    void add_kill(const Run& run, Highest its);
    void replace_kills(const Run& success);
    void note_request(const Run& run, Name& name);

    SeriesCounts counts_;
    std::vector<std::string> killed_ids_;  // the first `most_named`
    bool keeps_spreads_ = true;
    Spread needs_;
    Spread needs_so_far_;
    Spread stock_needs_;
    Spread requests_;
    double requested_gib_hours_ = 0;
    std::array<double, 3> unit_hours_{};  // in each form, of the runs whose request is known
    Per last_form_ = Per::node;
    std::map<Bytes, SizeClass> sizes_;  // in that form

    Highest settled_;
    CutShort cut_short_;
    CutShort idle_;
    std::map<std::string, Name> names_;
    std::map<std::uint32_t, Bytes> failed_requests_;  // by job

    // By the job's name, the array's task, and the request that was too small.
    using Kill = std::tuple<std::string, std::optional<std::uint32_t>, Bytes>;
    std::map<Kill, Highest> kills_;
};

}  // namespace highwater
