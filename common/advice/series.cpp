#include "common/advice/series.hpp"

#include <algorithm>
#include <bit>

#include "common/advice/room.hpp"

namespace highwater {
namespace {

// Past this many, a kill stays in the advice whatever comes after it.
constexpr std::size_t most_replaceable_kills = 10'000;

std::uint32_t units_in_all(const JobAccount& account, Per per) {
    if (per == Per::node) return account.nodes;
    return per == Per::cpu ? account.cpus : account.gpus;
}

Bytes mean_request(const JobAccount& account) {
    return rounded_up(account.memory.value_or(Bytes{}) / account.nodes, mib(1));
}

bool was_killed(Basis basis) { return basis >= Basis::step_killed; }

}  // namespace

void Spread::add(Bytes size) {
    constexpr int kept_bits = 9;
    const int dropped = std::max(0, 64 - std::countl_zero(size.count) - kept_bits);
    Class& its = classes_[size.count >> dropped << dropped];
    ++its.count;
    its.largest = std::max(its.largest, size);
    least_ = std::min(least_.value_or(size), size);
    ++count_;
}

std::optional<Bytes> Spread::quantile(double share) const {
    std::uint64_t seen = 0;
    for (const auto& [floor, its] : classes_) {
        seen += its.count;
        if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return its.largest;
    }
    return std::nullopt;
}

// The highest figure is only a minimum if any of the runs' is.
void Series::Highest::add(const Highest& other) {
    for (const auto& [per, its] : other.by_form) {
        const auto [found, first] = by_form.try_emplace(per, its);
        if (first) continue;
        SeriesAdvice& kept = found->second;
        Advice lower = its.advice;
        if (its.advice.option.size > kept.advice.option.size)
            lower = std::exchange(kept, its).advice;
        keep_larger(kept.advice.mem, lower.mem);
        if (lower.is_minimum()) keep_larger(kept.advice.basis, lower.basis);

        const auto& step = kept.advice.step;
        if (lower.step && lower.step->killed &&
            (!step || !step->killed || lower.step->option.size > step->option.size)) {
            kept.advice.step = lower.step;
        }
    }
    keep_larger(need, other.need);
    runs += other.runs;
}

Series::Highest Series::in_every_form(const std::string& id, const JobRecord& run,
                                      const Advice& advice) {
    Highest highest{{}, estimate_of(run.largest().usage).value_or(Bytes{}), 1};
    for (const Per per : {Per::node, Per::cpu, Per::gpu}) {
        Advice its = advice;
        if (per != advice.option.per) {
            const auto units = std::max(1U, units_in_all(*run.account, per) / run.account->nodes);
            its.option = {per, units == 1 ? advice.mem : typeable(advice.mem / units, per)};
        }
        highest.by_form.emplace(per, SeriesAdvice{std::move(its), id});
    }
    return highest;
}

Series Series::without_spreads() {
    Series series;
    series.keeps_spreads_ = false;
    return series;
}

void Series::count(const std::string& id, const JobRecord& run) {
    const JobAccount& account = *run.account;
    ++counts_.runs;
    if (run.largest().usage.need) {
        ++counts_.measured;
        ++counts_.gatherers[account.gatherer];
        if (account.measured_nodes < account.nodes) ++counts_.partly_measured;
    }
    if (account.need_is_upper_bound) ++counts_.upper_bounds;
    if (account.may_be_cache) ++counts_.may_be_cache;
    if (run.out_of_memory() && ++counts_.killed <= most_named) killed_ids_.push_back(id);
    if (!account.memory) return;

    const double hours = in_seconds(account.elapsed) / in_seconds(1h);
    if (keeps_spreads_) requests_.add(mean_request(account));
    requested_gib_hours_ += ratio(*account.memory, gib(1)) * hours;
    for (const Per per : {Per::node, Per::cpu, Per::gpu}) {
        unit_hours_[per] += std::max(account.nodes, units_in_all(account, per)) * hours;
    }
}

void Series::add(const std::string& id, const JobRecord& run, const std::optional<Advice>& advice) {
    if (!run.account->ended) ++counts_.yet_to_end;
    if (!run.account->ended || (run.nodes.front().steps.empty() && !run.out_of_memory())) return;
    count(id, run);
    if (!advice) return;

    last_form_ = advice->option.per;
    const bool cut_short = advice->is_minimum() && !was_killed(advice->basis);
    if (const auto need = estimate_of(run.largest().usage); need && keeps_spreads_) {
        (cut_short ? needs_so_far_ : needs_).add(*need);
    }
    Highest its = in_every_form(id, run, *advice);
    if (cut_short) {
        ++counts_.cut_short;
        cut_short_.add(its);
        Advice so_far;
        so_far.option = advice->option_so_far;
        so_far.mem = advice->mem_so_far;
        cut_short_so_far_.add(in_every_form(id, run, so_far));
    } else if (was_killed(advice->basis)) {
        add_kill(run, *advice, std::move(its));
    } else {
        settled_.add(its);
        replace_kills(run);
    }
}

void Series::add_kill(const JobRecord& run, const Advice& advice, Highest its) {
    if (kills_.size() >= most_replaceable_kills) return settled_.add(its);

    // It is an srun's option that has to rise, so a success need not ask for more for the job.
    // Otherwise the job had filled most of its request, whatever a stock plugin's last poll saw.
    const Bytes request = advice.basis == Basis::step_killed ? Bytes{} : mean_request(*run.account);
    if (run.account->gatherer != Gatherer::highwater) keep_larger(its.need, scaled(request, 0.75));
    kills_[{run.facts().name.value_or(""), run.facts().array_task, request}].add(its);
}

// A success stands in for a killed run if it had more memory, and got at least as far. One that
// needed less was given other work.
void Series::replace_kills(const JobRecord& success) {
    if (kills_.empty()) return;
    const std::string name = success.facts().name.value_or("");
    const auto task = success.facts().array_task;
    const Bytes need = estimate_of(success.largest().usage).value_or(Bytes{});
    const auto end = kills_.lower_bound({name, task, mean_request(*success.account)});
    for (auto kill = kills_.lower_bound({name, task, Bytes{}}); kill != end;) {
        const bool replaced = need >= kill->second.need;
        if (replaced) counts_.replaced_kills += kill->second.runs;
        kill = replaced ? kills_.erase(kill) : std::next(kill);
    }
}

std::optional<SeriesAdvice> Series::advice() const {
    Highest highest = settled_;
    for (const auto& [kill, its] : kills_) highest.add(its);
    const bool went_further = cut_short_.need > scaled(highest.need, 1.1) + mib(2);
    highest.add(highest.runs == 0 || went_further ? cut_short_ : cut_short_so_far_);
    if (highest.runs == 0) return std::nullopt;
    return highest.by_form.at(last_form_);
}

const Spread& Series::needs() const { return needs_.count() > 0 ? needs_ : needs_so_far_; }

std::optional<double> Series::freed_gib_hours() const {
    const auto highest = advice();
    if (!highest || requested_gib_hours_ <= 0) return std::nullopt;
    const MemoryOption& option = highest->advice.option;
    return requested_gib_hours_ - ratio(option.size, gib(1)) * unit_hours_.at(option.per);
}

}  // namespace highwater
