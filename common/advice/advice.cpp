#include "common/advice/advice.hpp"

#include <algorithm>
#include <map>

#include "common/advice/room.hpp"

namespace highwater {
namespace {

// Rounding never takes a figure past a request that covers it.
Bytes rounded(Bytes size, Per per, const std::optional<Bytes>& request) {
    const Bytes round = typeable(size, per);
    return size <= request ? std::min(round, *request) : round;
}

Record with_least_request(Record node) {
    node.least_request = least_request_in(node);
    return node;
}

// The most of the job's share that Slurm must be able to hand to steps at once, as they will ask
// next time. With less, an srun that has an option of its own is refused, or waits its turn.
Bytes reserved_by_steps(const Record& node) {
    struct Reserved {
        Bytes own;
        Bytes following;
    };
    struct Change {
        Reserved starting;
        Reserved ending;
    };
    const Bytes request = node.job.requested.value_or(Bytes::max());
    std::map<WallTime, Change> changes;
    double most_raised = 1;
    for (const StepRecord& step : node.steps) {
        const Bytes share = share_of(node, step).value_or(Bytes{});
        Reserved its{{}, share < request ? share : Bytes{}};
        if (const auto own = own_option_of(node, step); own && own->size > Bytes{}) {
            const auto advice = advise(node, step);
            const double raised =
                advice && advice->killed ? ratio(advice->option.size, own->size) : 1;
            most_raised = std::max(most_raised, raised);
            its = {scaled(share, raised), {}};
        }
        // Accounting keeps whole seconds, so there a step may seem to have taken no time.
        const WallTime end = std::max(step.updated, step.started + (step.account ? 1s : 1ms));
        for (Reserved* sum : {&changes[step.started].starting, &changes[end].ending}) {
            sum->own += its.own;
            sum->following += its.following;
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
    return std::min(most, scaled(request, most_raised));
}

std::optional<StepAdvice> most_pressing_step(const JobRecord& job) {
    std::optional<StepAdvice> best;
    std::pair<bool, Bytes> best_rank;
    for (const Record& node : job.nodes) {
        for (const StepRecord& step : node.steps) {
            const auto advice = advise(node, step);
            if (!advice) continue;
            const Bytes asked = own_option_of(node, step)->size;
            const Bytes size = advice->option.size;
            const std::pair rank(advice->killed, advice->killed ? size : asked - size);
            if (rank <= best_rank) continue;
            best = advice;
            best_rank = rank;
        }
    }
    return best;
}

bool any_node(const JobRecord& job, auto&& test) { return std::ranges::any_of(job.nodes, test); }

bool any_step(const JobRecord& job, auto&& test) {
    return any_node(job, [&](const Record& node) {
        return std::ranges::any_of(node.steps, [&](const auto& step) { return test(node, step); });
    });
}

// Past memory.high, or under OverMemoryKill, a job that needs more is not killed by the kernel.
bool used_up_request(const Record& node) {
    const auto limit = node.source ? usable_limit(node.usage) : node.usage.limit;
    const auto request = limit ? limit : node.job.requested;
    return request && node.usage.need &&
           node.usage.need->low + node.stepd.value_or(Bytes{}) >= scaled(*request, 0.95);
}

std::optional<Basis> why_cut_short(const JobRecord& job) {
    if (any_node(job, killed_by_request)) return Basis::killed;
    if (any_step(job, killed_by_own_option)) return Basis::step_killed;
    if (job.out_of_memory()) return Basis::node_out_of_memory;
    if (job.running) return Basis::running;

    const bool completed = !job.account || job.account->state == "COMPLETED";
    if (completed && !any_node(job, ended_early)) {
        return any_node(job, &Record::partial) ? std::optional(Basis::partial) : std::nullopt;
    }
    const bool exact = !job.account || job.account->gatherer == Gatherer::highwater;
    return exact && any_node(job, used_up_request) ? Basis::at_limit : Basis::unfinished;
}

std::optional<Basis> why_in_doubt(const JobRecord& job) {
    if (const auto& account = job.account) {
        if (account->measured_nodes < account->nodes) return Basis::unmeasured_nodes;
        if (account->between_polls) return Basis::between_polls;
    } else if (job.facts().restart_count > 0U) {
        return Basis::earlier_runs;
    }
    const bool unlisted = any_step(job, [](const Record& node, const StepRecord& step) {
        return node.steps_omitted > 0 && own_option_of(node, step);
    });
    return unlisted ? std::optional(Basis::unlisted_steps) : std::nullopt;
}

// A sum of peaks or a stock plugin's figure can be far above what the job needed.
bool may_read_high(const JobRecord& job) {
    if (!job.account) return false;
    if (job.account->gatherer == Gatherer::stock || job.account->gatherer == Gatherer::unknown) {
        return true;
    }
    // One task above the request shows that the site does not enforce it.
    return job.account->need_is_upper_bound &&
           !any_step(job, [](const Record& node, const StepRecord& step) {
               return step.account && step.account->largest_task > node.job.requested;
           });
}

// A request, or a lower bound on one, both for --mem and in the job's own form.
struct Sizes {
    Bytes mem;
    Bytes option;

    void raise_to(const Sizes& other) {
        keep_larger(mem, other.mem);
        keep_larger(option, other.option);
    }
};

Sizes sizes_of(Bytes mem, const Record& node) {
    const auto option = node.job.option();
    if (!option || option->per == Per::node) return {mem, mem};
    if (!node.job.requested) return {mem, {}};
    return {mem, mem / option->units_in(*node.job.requested)};
}

std::optional<Sizes> least_sizes(const Record& node, const JobRecord& job) {
    auto least = node.least_request;
    const bool per_unit = node.job.option().value_or(MemoryOption{}).per != Per::node;
    if (!least || (per_unit && !least->per_unit)) {
        const auto own = least_request_of(node);
        if (!own) return std::nullopt;
        least = {std::max(own->per_node, least.value_or(*own).per_node), own->per_unit};
        if (!node.least_request) return Sizes{own->per_node, own->per_unit.value_or(own->per_node)};
    }
    Sizes sizes{least->per_node, per_unit ? *least->per_unit : least->per_node};

    // A running job may have grown since its steps last worked the figure out. In accounting a step
    // may have handed none on, but a node's share is known only if the job had just the one.
    const bool check_need =
        node.source ? job.running || node.partial() : job.facts().node_count <= 1U;
    if (node.usage.need && check_need) {
        sizes.raise_to(sizes_of(room_for(node.usage.need->low, node), node));
    }
    return sizes;
}

std::optional<Sizes> request_of(const JobRecord& job) {
    std::optional<Bytes> mem;
    for (const Record& node : job.nodes) keep_larger(mem, node.job.requested);
    if (!mem && job.account && job.account->memory) mem = *job.account->memory / job.account->nodes;
    if (mem <= Bytes{}) return std::nullopt;
    const auto option = job.facts().option();
    return Sizes{rounded_up(*mem, mib(1)), option ? option->size : rounded_up(*mem, mib(1))};
}

std::optional<Advice> advise_on_nodes(const JobRecord& job) {
    std::optional<Sizes> least;
    Sizes reserved;
    for (const Record& node : job.nodes) {
        const auto its = least_sizes(node, job);
        if (!its) continue;
        if (!least) least.emplace();
        least->raise_to(*its);
        reserved.raise_to(sizes_of(reserved_by_steps(node), node));
    }
    if (!least) return std::nullopt;

    Advice advice;
    if (job.account && job.account->need_is_upper_bound) advice.basis = Basis::upper_bound;
    if (reserved.option > least->option) advice.basis = Basis::reserved;
    least->raise_to(reserved);

    const auto request = request_of(job);
    const auto cut_short = why_cut_short(job);
    if (request && cut_short < Basis::step_killed && may_read_high(job)) {
        if (least->option > request->option) advice.basis = Basis::request_was_enough;
        least = {std::min(least->mem, request->mem), std::min(least->option, request->option)};
    }

    const Per per = job.facts().option().value_or(MemoryOption{}).per;
    const auto settle = [&](MemoryOption& option, Bytes& mem) {
        const Sizes asked = request.value_or(Sizes{});
        option = {per, rounded(least->option, per, asked.option)};
        mem = rounded(least->mem, Per::node, asked.mem);
    };
    settle(advice.option_so_far, advice.mem_so_far);
    if (const auto reason = cut_short ? cut_short : why_in_doubt(job)) {
        advice.basis = *reason;
        if (request) least->raise_to(*request);
        if (request && reason == Basis::at_limit) {
            least->raise_to({request->mem * 2, request->option * 2});
        }
    }
    settle(advice.option, advice.mem);
    advice.is_request = request && advice.option.size == request->option;

    advice.step = most_pressing_step(job);
    for (const Record& node : job.nodes) {
        const auto shortfall = cache_shortfall(node.usage);
        if (!shortfall || job.out_of_memory()) continue;
        keep_larger(advice.with_cache, {typeable(advice.mem + *shortfall)});
    }
    return advice;
}

std::optional<std::uint64_t> in_mib(const std::optional<Bytes>& size) {
    return size ? std::optional(size->count / mib(1).count) : std::nullopt;
}

}  // namespace

std::optional<Advice> advise(const JobRecord& job) {
    return job.covers_every_node() ? advise_on_nodes(job) : std::nullopt;
}

std::optional<Advice> advise(const Record& node) { return advise_on_nodes(JobRecord::of(node)); }

std::optional<StepAdvice> advise(const Record& node, const StepRecord& step) {
    const auto own = own_option_of(node, step);
    auto least = least_own_option(node, step);
    if (!own || !least) return std::nullopt;
    if (step.partial || step.out_of_memory() || step.ending > Ending::completed) {
        least = std::max(*least, own->size);
    }
    return StepAdvice{step.id,
                      {own->per, rounded(*least, own->per, own->size)},
                      killed_by_own_option(node, step)};
}

// A script that has completed may well have stopped a step itself, such as a monitor.
bool ended_early(const Record& node) {
    const bool script_completed = std::ranges::any_of(node.steps, [](const StepRecord& step) {
        return step.id == "batch" && step.ending == Ending::completed;
    });
    return std::ranges::any_of(node.steps, [&](const StepRecord& step) {
        return step.id != "extern" &&
               step.ending > (script_completed ? Ending::cancelled : Ending::completed);
    });
}

bool is_uncertain(const Need& need) {
    return need.high && *need.high - need.estimate > std::max(mib(16), need.estimate / 10);
}

Suggestion suggestion_of(const std::optional<Advice>& advice) {
    Suggestion suggestion;
    if (!advice) return suggestion;
    suggestion.option = option_text(advice->option);
    suggestion.mem_mib = in_mib(advice->mem);
    if (advice->option.per == Per::cpu) suggestion.mem_per_cpu_mib = in_mib(advice->option.size);
    if (advice->option.per == Per::gpu) suggestion.mem_per_gpu_mib = in_mib(advice->option.size);
    suggestion.with_cache_mib = in_mib(advice->with_cache);
    suggestion.is_minimum = advice->is_minimum();
    if (advice->step && advice->step->killed) {
        suggestion.step = advice->step->step;
        suggestion.step_option = option_text(advice->step->option);
    }
    return suggestion;
}

Suggestion suggestion_for_node(const Record& node, bool running) {
    const JobRecord job = JobRecord::of(node, running);
    Suggestion suggestion = suggestion_of(advise_on_nodes(job));
    if (!job.covers_every_node()) suggestion.option.reset();
    return suggestion;
}

std::string to_json(const Record& node) {
    const Record whole = with_least_request(node);
    return to_json(whole, suggestion_for_node(whole));
}

std::string to_report_json(const Record& node) {
    const JobRecord job = JobRecord::of(with_least_request(node));
    return to_json(job.nodes.front(), suggestion_of(advise(job)));
}

}  // namespace highwater
