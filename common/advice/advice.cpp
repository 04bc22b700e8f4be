#include "common/advice/advice.hpp"

#include <algorithm>
#include <map>

#include "common/advice/rounding.hpp"

namespace highwater {
namespace {

// Rounding never takes a figure past a request that covers it.
Bytes rounded(Bytes size, Per per, const std::optional<Bytes>& request) {
    const Bytes round = round_request(size, per);
    return size <= request ? std::min(round, *request) : round;
}

class Adviser {
public:
    Adviser(const Run& run, const Policy& policy) : run_(run), policy_(policy) {}

    [[nodiscard]] std::optional<Advice> on_job() const {
        const bool killed = run_.killed_by_request() && request_;
        if ((!run_.footprint && !killed) || !takes_request(run_, policy_)) return std::nullopt;

        Advice advice;
        Sizes least = room_for_footprint(killed);
        if (run_.footprint_is_upper_bound) advice.reason = Reason::upper_bound;
        for (const auto& [more, reason] :
             {std::pair(room_for_address_space(), Reason::address_space),
              {reserved_by_steps(), Reason::reserved}}) {
            if (more.option > least.option) advice.reason = reason;
            least.raise_to(more);
        }
        weigh_ending(advice);
        if (request_ && !advice.was_too_small && may_read_high()) {
            if (least.option > request_->option && !advice.is_minimum) {
                advice.is_doubtful = true;
                advice.reason = Reason::request_was_enough;
            }
            least = {std::min(least.mem, request_->mem), std::min(least.option, request_->option)};
        }
        advice.least = {least.mem, per_ != Per::node ? std::optional(least.option) : std::nullopt};

        if (const auto doubt = reason_for_doubt(); doubt && request_) {
            advice.is_doubtful = true;
            if (!advice.is_minimum) advice.reason = *doubt;
        }
        if (request_ && (advice.is_minimum || advice.is_doubtful)) least.raise_to(*request_);
        if (request_ && advice.was_too_small && !run_.kills.any() &&
            advice.reason != Reason::step_killed) {
            least.raise_to({request_->mem * 2, request_->option * 2});
        }

        const Sizes asked = request_.value_or(Sizes{});
        advice.option = {per_, rounded(least.option, per_, asked.option)};
        advice.mem = rounded(least.mem, Per::node, asked.mem);
        advice.is_request = advice.option.size == asked.option;
        advice.step = most_pressing_step();
        if (run_.cache_shortfall && !run_.kills.any()) {
            advice.with_cache = round_request(advice.mem + *run_.cache_shortfall);
        }
        return advice;
    }

    [[nodiscard]] std::optional<StepAdvice> on_step(const RunStep& step) const {
        const auto& own = step.own_option;
        const bool killed = step.kills.at_step_limit || stopped_above_share(step);
        if (!own || (!step.own_footprint && !killed)) return std::nullopt;

        Footprint footprint = step.own_footprint.value_or(Footprint{});
        if (killed) keep_larger(footprint.held, need_after_kill(own->size, step.trend));
        const std::uint64_t units = own->units_in(step.share.value_or(own->size));
        Bytes least = std::max(room_for(footprint, own->size, units),
                               room_for_address_space(step.address_space) / units);
        if (!step.whole || step.kills.any() || step.ending > Ending::completed ||
            reason_for_doubt()) {
            keep_larger(least, own->size);
        }
        return StepAdvice{step.id, {own->per, rounded(least, own->per, own->size)}, killed};
    }

private:
    // A request, or a lower bound on one, both for --mem and in the job's own form.
    struct Sizes {
        Bytes mem;
        Bytes option;

        void raise_to(const Sizes& other) {
            keep_larger(mem, other.mem);
            keep_larger(option, other.option);
        }
    };

    static std::optional<Sizes> request_of(const JobFacts& job) {
        const auto option = job.option();
        if (!option) return std::nullopt;
        return Sizes{job.requested.value_or(option->size), option->size};
    }

    [[nodiscard]] Sizes sizes_of(Bytes mem) const { return {mem, divided_up(mem, units_)}; }
    [[nodiscard]] double headroom() const { return 1 + policy_.headroom_percent / 100.0; }

    // The part of a request that a job can use, here and where it ran. More than the request is
    // never counted on, because Slurm throttles a job there on cgroup v2.
    [[nodiscard]] double usable_share() const {
        return std::clamp(std::min(policy_.allowed_ram_percent.value_or(100),
                                   run_.allowed_ram_percent.value_or(100)),
                          1U, 100U) /
               100.0;
    }

    // What was held must fit. The rest is a precaution, which stops at a request that was enough.
    [[nodiscard]] Bytes room_for(const Footprint& footprint, const std::optional<Bytes>& request,
                                 std::uint64_t units) const {
        const Bytes required = scaled(footprint.held, headroom()) + least_code_size / units;
        const Bytes cautious = scaled(footprint.most, headroom() / usable_share());
        return std::max(scaled(required, 1 / usable_share()),
                        std::min(cautious, request.value_or(cautious)));
    }

    // A kill hides how much more the job wanted, and each further kill costs a whole run.
    [[nodiscard]] Bytes need_after_kill(Bytes request, Trend trend) const {
        return scaled(request, usable_share() * (trend == Trend::climbing ? 4 : 2));
    }

    // The fullest node can have fewer CPUs or GPUs than the others, and needs as much for code.
    [[nodiscard]] std::uint64_t fullest_units() const {
        if (!run_.fullest || !run_.fullest->share) return units_;
        return std::min(units_, run_.job.option()->units_in(*run_.fullest->share));
    }

    [[nodiscard]] Sizes room_for_footprint(bool killed) const {
        Footprint node = run_.footprint.value_or(JobFootprint{}).node;
        Footprint unit =
            run_.footprint.value_or(JobFootprint{}).unit.value_or(per_unit(node, units_));
        if (killed) {
            keep_larger(node.held, need_after_kill(request_->mem, run_.trend()));
            keep_larger(unit.held, need_after_kill(request_->option, run_.trend()));
        }
        const Bytes mem = room_for(node, request_ ? std::optional(request_->mem) : std::nullopt, 1);
        Sizes room{mem,
                   per_ == Per::node ? mem : room_for(unit, request_->option, fullest_units())};

        // The job must also have room for what a step that was killed will be given.
        Bytes raised;
        for (const RunStep& step : run_.steps) {
            const Bytes share = step.share.value_or(Bytes{});
            raised += scaled(share, rise_of(step)) - share;
        }
        return {room.mem + raised, room.option + sizes_of(raised).option};
    }

    [[nodiscard]] Bytes room_for_address_space(const std::optional<Bytes>& size) const {
        if (policy_.vsize_percent == 0) return {};
        return scaled(size.value_or(Bytes{}), headroom() * 100 / policy_.vsize_percent);
    }

    // Slurm limits each process by its step's share, which under --mem-per-cpu follows its CPUs.
    [[nodiscard]] Sizes room_for_address_space() const {
        Sizes room = sizes_of(room_for_address_space(run_.address_space));
        for (const RunStep& step : run_.steps) {
            if (per_ == Per::node || step.own_option || !step.share) continue;
            keep_larger(room.option, room_for_address_space(step.address_space) /
                                         run_.job.option()->units_in(*step.share));
        }
        return room;
    }

    // By what factor the step's own option has to grow.
    [[nodiscard]] double rise_of(const RunStep& step) const {
        const auto advice = on_step(step);
        const bool raised = advice && advice->killed && step.own_option->size > Bytes{};
        return raised ? ratio(advice->option.size, step.own_option->size) : 1;
    }

    // The most of the job's share that Slurm must be able to hand to steps at once, as they will
    // ask next time. With less, an srun that has an option of its own is refused, or waits its
    // turn.
    [[nodiscard]] Sizes reserved_by_steps() const {
        if (std::ranges::none_of(run_.steps,
                                 [](auto& step) { return step.own_option.has_value(); })) {
            return {};
        }
        struct Reserved {
            Bytes own;
            Bytes following;
        };
        struct Change {
            Reserved starting;
            Reserved ending;
        };
        const Bytes request = run_.job.requested.value_or(Bytes::max());
        std::map<WallTime, Change> changes;
        double highest_rise = 1;
        for (const RunStep& step : run_.steps) {
            const Bytes share = step.share.value_or(Bytes{});
            keep_larger(highest_rise, rise_of(step));
            for (Reserved* sum : {&changes[step.started].starting, &changes[step.ended].ending}) {
                if (step.own_option) sum->own += scaled(share, rise_of(step));
                if (!step.own_option && is_srun(step.id) && share < request)
                    sum->following += share;
            }
        }
        Reserved now;
        Bytes most;
        for (const auto& [time, change] : changes) {
            now.own = now.own + change.starting.own - change.ending.own;
            now.following = now.following + change.starting.following - change.ending.following;

            // The steps that follow the job's option keep their part of whatever it becomes.
            const double left = now.following < request ? 1 - ratio(now.following, request) : 1;
            keep_larger(most, scaled(now.own, 1 / left));
        }
        return sizes_of(std::min(most, scaled(request, highest_rise)));
    }

    [[nodiscard]] std::optional<StepAdvice> most_pressing_step() const {
        std::optional<StepAdvice> best;
        std::pair<bool, Bytes> best_rank;
        for (const RunStep& step : run_.steps) {
            const auto advice = on_step(step);
            if (!advice) continue;
            const Bytes size = advice->option.size;
            const std::pair rank(advice->killed,
                                 advice->killed ? size : step.own_option->size - size);
            if (rank <= best_rank) continue;
            best = advice;
            best_rank = rank;
        }
        return best;
    }

    // OverMemoryKill ends a step that it finds above its share, and Slurm records no OOM for that.
    // It goes by the sum over the step's tasks.
    [[nodiscard]] bool stopped_above_share(const RunStep& step) const {
        const Bytes summed =
            run_.measured() ? Bytes{} : step.all_tasks.value_or(Bytes{}) / step.nodes;
        return step.ending > Ending::completed && step.share &&
               std::max(summed, step.largest_task.value_or(Bytes{})) > step.share;
    }

    [[nodiscard]] bool any_stopped_above_share(bool with_own_option) const {
        return std::ranges::any_of(run_.steps, [&](const RunStep& step) {
            return step.own_option.has_value() == with_own_option && stopped_above_share(step);
        });
    }

    // Past memory.high, or under OverMemoryKill, a job that needs more is not killed by the kernel.
    // A stock figure at the request can be page cache, but one above it cannot.
    [[nodiscard]] bool used_up_request() const {
        if (!request_ || !run_.footprint) return false;
        if (may_read_high())
            return run_.allocation.nodes == 1 && run_.need->estimate > request_->mem;
        const auto& [node, unit] = *run_.footprint;
        const Bytes held = per_ != Per::node && unit ? unit->held : node.held / units_;
        return held >= scaled(request_->option, 0.95 * usable_share());
    }

    void weigh_ending(Advice& advice) const {
        const auto cut_short = [&](Reason reason, bool too_small) {
            advice.reason = reason;
            advice.is_minimum = true;
            advice.was_too_small = too_small;
        };
        if (run_.killed_by_request()) return cut_short(Reason::killed, true);
        if (run_.killed_by_step_option()) return cut_short(Reason::step_killed, true);
        if (run_.kills.any()) return cut_short(Reason::node_out_of_memory, false);
        if (run_.ending == RunEnding::running) return cut_short(Reason::running, false);
        if (any_stopped_above_share(false)) return cut_short(Reason::at_limit, true);
        if (any_stopped_above_share(true)) return cut_short(Reason::step_killed, true);
        if (run_.ending == RunEnding::completed) {
            if (!run_.whole) cut_short(Reason::partial, false);
            return;
        }
        if (used_up_request()) return cut_short(Reason::at_limit, true);

        // A JVM gives up at a quarter of the limit by default, long before the kernel kills it.
        const bool heap = run_.heap_follows_limit && run_.ending == RunEnding::failed && request_;
        cut_short(heap ? Reason::heap_may_be_full : Reason::unfinished, heap);
    }

    [[nodiscard]] std::optional<Reason> reason_for_doubt() const {
        if (!run_.measured()) return Reason::stock_figures;
        if (run_.measured_nodes < run_.allocation.nodes) return Reason::unmeasured_nodes;
        if (run_.has_unseen_runs) return Reason::unseen_runs;
        if (run_.heap_follows_limit) return Reason::heap_follows_limit;
        if (run_.gpus.is_host_memory) return Reason::gpu_takes_host_memory;
        if (policy_.vsize_percent > 0 && (!run_.address_space || policy_.over_memory_kill)) {
            return Reason::unknown_address_space;
        }
        const bool may_miss_options =
            run_.has_unlisted_steps &&
            std::ranges::any_of(run_.steps, [](auto& step) { return step.own_option.has_value(); });
        return may_miss_options ? std::optional(Reason::unlisted_steps) : std::nullopt;
    }

    // A sum of peaks or a stock plugin's figure can be far above what the job needed. But one task
    // above the request shows that the site does not enforce it.
    [[nodiscard]] bool may_read_high() const {
        return !run_.measured() ||
               (run_.footprint_is_upper_bound && std::ranges::none_of(run_.steps, [&](auto& step) {
                    return step.largest_task > run_.job.requested;
                }));
    }

    const Run& run_;
    const Policy& policy_;
    std::optional<Sizes> request_ = request_of(run_.job);
    Per per_ = run_.job.option().value_or(MemoryOption{}).per;

    // How many CPUs or GPUs make up the request for a node. For --mem, one.
    std::uint64_t units_ = request_ ? run_.job.option()->units_in(request_->mem) : 1;
};

}  // namespace

std::optional<Advice> advise(const Run& run, const Policy& policy) {
    return Adviser(run, policy).on_job();
}

std::optional<StepAdvice> advise(const Run& run, const RunStep& step, const Policy& policy) {
    return Adviser(run, policy).on_step(step);
}

Advice taken_as_complete(const Advice& advice) {
    const Per per = advice.option.per;
    const LeastRequest& least = advice.least;
    Advice complete;
    complete.option = {per,
                       rounded(least.per_unit.value_or(least.per_node), per, advice.option.size)};
    complete.mem = rounded(least.per_node, Per::node, advice.mem);
    complete.least = least;
    return complete;
}

bool sat_flat_until_timeout(const Run& run, const Advice& advice) {
    return run.ending == RunEnding::timed_out && advice.reason == Reason::unfinished && run.whole &&
           !advice.is_doubtful && run.trend() == Trend::flat;
}

// Without RealMemory in slurm.conf a node has 1 MiB, which Slurm then shows as the request.
bool takes_request(const Run& run, const Policy& policy) {
    return policy.schedules_memory || (run.job.requested > mib(1) && run.kills.any());
}

bool is_uncertain(const Need& need) {
    return need.high && *need.high - need.estimate > std::max(mib(16), need.estimate / 10);
}

}  // namespace highwater
