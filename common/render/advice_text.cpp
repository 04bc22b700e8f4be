#include "common/render/advice_text.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {
namespace {

constexpr Bytes more_than_code = mib(16);

std::string besides_need_text(const std::string& parts, const Need& need) {
    return fmt::format("{}; the advice has room for that, besides the bare need of {}", parts,
                       size_text(need.estimate));
}

std::string srun_text(const StepAdvice& step) {
    return fmt::format("{} for the srun of step {}", option_text(step.option),
                       printable(step.step, Charset::ascii));
}

// For the cases in which the request stays.
std::string_view reason_to_keep(Reason reason) {
    switch (reason) {
        case Reason::request_was_enough:
            return "it was enough, and these figures cannot show that less would do";
        case Reason::unmeasured_nodes:
            return "not every node was measured";
        case Reason::unseen_runs:
            return "the job was requeued, and only 'highwater advise' sees all its runs";
        case Reason::stock_figures:
            return "Slurm's own figure can miss the peak; to measure it, start the job's program "
                   "with 'highwater run'";
        case Reason::heap_follows_limit:
            return "a program sized its heap by that limit; to ask for less, first set the heap, "
                   "as with java -Xmx";
        case Reason::gpu_takes_host_memory:
            return "its GPU takes the node's own memory, which the need may leave out";
        case Reason::unknown_address_space:
            return "VSizeFactor limits its address space by that, and these figures do not show "
                   "how much it took";
        case Reason::failed_with_less:
            return "a run with less failed, and one with that much passed";
        case Reason::unlisted_steps:
            return "its many sruns ask for memory themselves";
        case Reason::running:
            return "the job has not ended, so its need is only a minimum";
        case Reason::unfinished:
            return "the run did not finish, so its need is only a minimum";
        case Reason::partial:
            return "a step's last figures are missing, so the need is only a minimum";
        case Reason::node_out_of_memory:
            return "the node ran out of memory, and the request was not the cause";
        default:
            return {};
    }
}

}  // namespace

std::string advice_text(const Advice& advice) {
    std::string option = option_text(advice.option);
    if (const auto why = reason_to_keep(advice.reason); !why.empty()) {
        return fmt::format("{} {} because {}", advice.is_request ? "keep" : "at least", option,
                           why);
    }
    if (advice.step && advice.step->killed) {
        return fmt::format("{} {} for the job, and raise the srun's own option: at least {}",
                           advice.is_request ? "keep" : "at least", option,
                           srun_text(*advice.step));
    }
    switch (advice.reason) {
        case Reason::killed:
            return "at least " + option + " and double it if it is killed again";
        case Reason::at_limit:
            return "at least " + option + " because the run stopped with its request used up";
        case Reason::heap_may_be_full:
            return "at least " + option +
                   " or a heap of its own, as with java -Xmx: the run failed, and a program sized "
                   "its heap by the limit";
        case Reason::address_space:
            return option + " for its address space, which VSizeFactor limits here";
        case Reason::upper_bound:
            return option + " from the upper bound";
        case Reason::reserved:
            return option + " because its sruns ask for that much themselves" +
                   (advice.step ? "; enough would be " + srun_text(*advice.step) : "");
        default:
            return option;
    }
}

std::string brief_advice_text(const Advice& advice) {
    const std::string option = option_text(advice.option);
    if (advice.is_request) return "keep " + option;
    return advice.is_minimum ? "at least " + option : option;
}

std::string next_time_text(const Run& run, const std::optional<Advice>& advice,
                           const Policy& policy) {
    if (!takes_request(run, policy)) return std::string(no_request_text);
    if (run.allocation.state.empty() && run.measured_nodes < run.allocation.nodes &&
        run.allocation.nodes > 1) {
        return fmt::format("'highwater show {}' weighs all its nodes once it has ended",
                           run.job.id_text());
    }
    if (!advice) return {};
    if (!run.job.array_id) return advice_text(*advice);
    return fmt::format("{} for this task; 'highwater advise {}' covers every task",
                       advice_text(*advice), *run.job.array_id);
}

std::string_view caveat_of(Measurer measurer) {
    if (measurer == Measurer::pss) return "sampled PSS, which misses spikes and tmpfs";
    if (measurer != Measurer::stock_plugin) return {};
    return "from a stock Slurm plugin, which can miss spikes and count cache or shared pages";
}

std::string files_text(const Record& record, const Usage& usage) {
    std::vector<std::string> parts;
    if (usage.locked_files >= more_than_code) {
        parts.push_back(size_text(*usage.locked_files) + " locked that was already cached");
    }
    if (usage.uncharged_shared >= more_than_code) {
        parts.push_back(size_text(*usage.uncharged_shared) + " shared that another job had loaded");
    }
    if (const Bytes files = files_in_use(usage); files >= more_than_code) {
        const bool mapped = usage.mapped_files >= files / 2;
        parts.push_back(size_text(files) + (mapped ? " mapped" : " read over and over"));
    }
    if (const Bytes dirty = unwritten_network_files(record, usage); dirty >= more_than_code) {
        parts.push_back(size_text(dirty) + " waiting to be written");
    }
    if (parts.empty() || !usage.need) return {};
    return besides_need_text(joined(parts, " and "), *usage.need);
}

std::string files_text(const Run& run) {
    if (!run.measured() || !run.footprint || !run.need || !run.need->high || run.cache_shortfall)
        return {};
    const Bytes besides = run.footprint->node.most - *run.need->high;
    if (besides < more_than_code * 2) return {};
    return besides_need_text(size_text(besides) + " of files and shared memory in use", *run.need);
}

}  // namespace highwater
