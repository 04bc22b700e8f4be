#include "common/advice/series.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/advice/rounding.hpp"

namespace highwater {
namespace {

// Past this many kills, names or failed jobs, further ones are weighed in the most cautious way.
constexpr std::size_t most_remembered = 10'000;

constexpr std::array forms{Per::node, Per::cpu, Per::gpu};

std::size_t index_of(Per form) { return static_cast<std::size_t>(form); }

std::uint32_t units_in_all(const Allocation& allocation, Per form) {
    const std::array units{allocation.nodes, allocation.cpus, allocation.gpus};
    return std::max(allocation.nodes, units.at(index_of(form)));
}

double hours_in(Milliseconds time) { return in_seconds(time) / in_seconds(1h); }

Bytes request_on_node(const Run& run) { return run.job.requested.value_or(Bytes{}); }

}  // namespace

// The highest figure is only a minimum if any of the runs' is.
void Series::Highest::add(const Highest& other) {
    if (other.runs == 0) return;
    for (std::size_t form = 0; form < by_form.size(); ++form) {
        SeriesAdvice& kept = by_form.at(form);
        const SeriesAdvice& its = other.by_form.at(form);
        Advice lower = its.advice;
        if (its.advice.option.size > kept.advice.option.size)
            lower = std::exchange(kept, its).advice;

        Advice& higher = kept.advice;
        keep_larger(higher.mem, lower.mem);
        if ((lower.is_minimum && !higher.is_minimum) ||
            (lower.was_too_small && !higher.was_too_small)) {
            higher.reason = lower.reason;
            higher.is_minimum = true;
            higher.was_too_small = lower.was_too_small;
        }
        const auto& step = higher.step;
        if (lower.step && lower.step->killed &&
            (!step || !step->killed || lower.step->option.size > step->option.size)) {
            higher.step = lower.step;
        }
    }
    keep_larger(need, other.need);
    runs += other.runs;
}

Series::Highest Series::in_every_form(const Run& run, const Advice& advice) {
    Highest highest{{}, run.need.value_or(Need{}).estimate, 1};
    const std::string id = run.label();
    for (const Per form : forms) {
        SeriesAdvice& its = highest.by_form.at(index_of(form)) = {advice, id};
        if (form == advice.option.per) continue;
        const auto units = units_in_all(run.allocation, form) / run.allocation.nodes;
        its.advice.option = {form,
                             units == 1 ? advice.mem : round_request(advice.mem / units, form)};
    }
    return highest;
}

Series::Highest Series::keeping_request(const Run& run) {
    Advice advice;
    advice.option = run.job.option().value_or(MemoryOption{});
    advice.mem = request_on_node(run);
    advice.reason = Reason::failed_with_less;
    advice.is_request = advice.is_doubtful = true;
    return in_every_form(run, advice);
}

Series Series::without_spreads() {
    Series series;
    series.keeps_spreads_ = false;
    return series;
}

void Series::count(const Run& run) {
    const Allocation& allocation = run.allocation;
    ++counts_.runs;
    if (run.need) {
        ++counts_.with_figures;
        if (run.measured_nodes < allocation.nodes) ++counts_.partly_measured;
    }
    if (run.measurer == Measurer::pss) ++counts_.by_pss;
    if (run.measurer == Measurer::stock_plugin) ++counts_.by_stock_plugin;
    if (run.from_history) ++counts_.from_history;
    if (run.need_is_upper_bound) ++counts_.upper_bounds;
    if (run.may_be_cache) ++counts_.may_be_cache;
    if (run.kills.any() && ++counts_.killed <= most_named) killed_ids_.push_back(run.label());
    if (!allocation.memory) return;

    const double hours = hours_in(allocation.elapsed);
    if (keeps_spreads_) requests_.add(rounded_up(*allocation.memory / allocation.nodes, mib(1)));
    requested_gib_hours_ += ratio(*allocation.memory, gib(1)) * hours;
    for (const Per form : forms) {
        unit_hours_.at(index_of(form)) += units_in_all(allocation, form) * hours;
    }
}

bool Series::add(const Run& run, const std::optional<Advice>& advice) {
    if (run.ending == RunEnding::running) ++counts_.yet_to_end;
    if (run.ending == RunEnding::running || (run.steps.empty() && !run.kills.any())) return false;
    count(run);

    const bool cut_short = advice && advice->is_minimum && !advice->was_too_small;
    if (run.need && keeps_spreads_) {
        Spread& measured = cut_short ? needs_so_far_ : needs_;
        (run.measured() ? measured : stock_needs_).add(run.need->estimate);
    }
    if (!advice) return true;
    if (std::exchange(last_form_, advice->option.per) != advice->option.per) sizes_.clear();

    const std::string key = run.job.name.value_or("");
    Name* name = names_.size() < most_remembered || names_.contains(key) ? &names_[key] : nullptr;
    if (name != nullptr && !run.kills.any()) note_request(run, *name);
    if (advice->was_too_small) {
        add_kill(run, in_every_form(run, *advice));
    } else if (cut_short) {
        add_cut_short(run, *advice);
    } else {
        add_completed(run, *advice, name);
    }
    return true;
}

void Series::add_cut_short(const Run& run, const Advice& advice) {
    ++counts_.cut_short;
    CutShort& runs = sat_flat_until_timeout(run, advice) ? idle_ : cut_short_;
    Highest kept = in_every_form(run, advice);
    if (!run.measured()) kept.need = {};  // a stock figure does not show how far the run got
    runs.kept.add(kept);
    if (run.measured()) runs.so_far.add(in_every_form(run, taken_as_complete(advice)));
}

void Series::add_completed(const Run& run, const Advice& advice, Name* name) {
    replace_kills(run);
    if (name != nullptr && !run.measured()) return name->stock.add(in_every_form(run, advice));
    settled_.add(in_every_form(run, advice));
    if (name != nullptr) name->was_measured = true;
    if (!keeps_spreads_) return;
    SizeClass& size = sizes_[advice.option.size];
    ++size.runs;
    size.unit_hours += units_in_all(run.allocation, last_form_) *
                       hours_in(std::max<Milliseconds>(run.allocation.elapsed, 1s));
}

// A program can fail for want of memory without being killed, if it looks at its limit. That shows
// only in a run with more that passed.
void Series::note_request(const Run& run, Name& name) {
    const Bytes request = request_on_node(run);
    if (run.failed_without_kill()) {
        keep_larger(name.largest_failed, request);
        if (failed_requests_.size() < most_remembered) failed_requests_[run.job.id] = request;
    }
    if (run.ending != RunEnding::completed || request == Bytes{}) return;
    if (name.least_passed.runs == 0 || request < name.least_passed.by_form.front().advice.mem) {
        name.least_passed = keeping_request(run);
    }
    const auto failed = failed_requests_.extract(run.job.id);
    if (failed && failed.mapped() < request) settled_.add(keeping_request(run));
}

void Series::add_kill(const Run& run, Highest its) {
    if (kills_.size() >= most_remembered) return settled_.add(its);

    // If it is an srun's option that has to rise, a success need not ask for more for the job.
    // Otherwise the job had filled most of its request, whatever a stock plugin's last poll saw.
    const bool only_step = its.by_form.front().advice.reason == Reason::step_killed;
    const Bytes request = only_step ? Bytes{} : request_on_node(run);
    if (run.measurer < Measurer::samples) its.need = scaled(request, 0.75);
    if (run.heap_follows_limit && !run.kills.any()) its.need = {};
    kills_[{run.job.name.value_or(""), run.job.array_task, request}].add(its);
}

// A success stands in for a killed run if it had more memory, and got at least as far. One that
// needed less was given other work.
void Series::replace_kills(const Run& success) {
    if (kills_.empty()) return;
    const std::string name = success.job.name.value_or("");
    const auto task = success.job.array_task;
    const Bytes need = success.need.value_or(Need{}).estimate;
    const auto end = kills_.lower_bound({name, task, request_on_node(success)});
    for (auto kill = kills_.lower_bound({name, task, Bytes{}}); kill != end;) {
        const bool replaced = need >= kill->second.need;
        if (replaced) counts_.replaced_kills += kill->second.runs;
        kill = replaced ? kills_.erase(kill) : std::next(kill);
    }
}

std::uint64_t Series::idle_timeouts() const {
    return idle_.kept.runs >= fewest_idle_timeouts ? idle_.kept.runs : 0;
}

std::optional<SeriesAdvice> Series::advice() const {
    Highest highest = settled_;
    CutShort cut_short = cut_short_;
    if (idle_timeouts() > 0) {
        highest.add(idle_.so_far);
    } else {
        cut_short.kept.add(idle_.kept);
        cut_short.so_far.add(idle_.so_far);
    }
    for (const auto& [kill, its] : kills_) highest.add(its);
    for (const auto& [key, name] : names_) {
        if (!name.was_measured) highest.add(name.stock);
    }
    const bool went_further = cut_short.kept.need > scaled(highest.need, 1.1) + mib(2);
    highest.add(highest.runs == 0 || went_further ? cut_short.kept : cut_short.so_far);
    if (highest.runs == 0) return std::nullopt;

    for (const auto& [key, name] : names_) {
        const auto mem_of = [](const Highest& of) { return of.by_form.front().advice.mem; };
        if (mem_of(highest) <= name.largest_failed &&
            name.largest_failed < mem_of(name.least_passed)) {
            highest = name.least_passed;
        }
    }
    return highest.by_form.at(index_of(last_form_));
}

// Each retry doubles the request, and a killed run is taken to waste its whole time.
std::optional<RetryOffer> Series::retry_offer() const {
    const auto highest = advice();
    if (!highest || highest->advice.is_minimum || highest->advice.is_doubtful) return std::nullopt;
    constexpr unsigned most_doublings = 3;
    const Bytes for_all = highest->advice.option.size;
    SizeClass all;
    for (const auto& [size, runs] : sizes_)
        all = {all.runs + runs.runs, all.unit_hours + runs.unit_hours};

    std::optional<RetryOffer> best;
    const double for_all_gib_hours = ratio(for_all, gib(1)) * all.unit_hours;
    for (const auto& [first, ignored] : sizes_) {
        RetryOffer offer{{last_form_, first}, 0, for_all_gib_hours};
        for (const auto& [size, runs] : sizes_) {
            Bytes reserved = first;
            for (Bytes asked = first; asked < size; reserved += asked) asked = asked * 2;
            offer.freed_gib_hours -= ratio(reserved, gib(1)) * runs.unit_hours;
            if (size > first) offer.retried_runs += runs.runs;
        }
        const bool worth_it = offer.retried_runs > 0 && offer.retried_runs * 4 <= all.runs &&
                              first * (1U << most_doublings) >= for_all &&
                              offer.freed_gib_hours >= for_all_gib_hours / 5;
        if (worth_it && (!best || offer.freed_gib_hours > best->freed_gib_hours)) best = offer;
    }
    return best;
}

const Spread& Series::needs() const {
    if (needs_.count() > 0) return needs_;
    return needs_so_far_.count() > 0 ? needs_so_far_ : stock_needs_;
}

std::optional<double> Series::freed_gib_hours() const {
    const auto highest = advice();
    if (!highest || requested_gib_hours_ <= 0) return std::nullopt;
    const MemoryOption& option = highest->advice.option;
    const double freed =
        requested_gib_hours_ - ratio(option.size, gib(1)) * unit_hours_.at(index_of(option.per));

    // The two sums are rounded differently.
    return std::abs(freed) < requested_gib_hours_ * 1e-9 ? 0 : freed;
}

}  // namespace highwater
