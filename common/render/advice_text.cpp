#include "common/render/advice_text.hpp"

#include <fmt/core.h>

#include <array>

#include "common/advice/room.hpp"
#include "common/render/format.hpp"

namespace highwater {
namespace {

std::string srun_text(const StepAdvice& step) {
    return fmt::format("{} for the srun of step {}", option_text(step.option),
                       printable(step.step, Charset::ascii));
}

// For the cases in which the request stays.
std::string_view reason_to_keep(Basis basis) {
    switch (basis) {
        case Basis::request_was_enough:
            return "it was enough, and these figures cannot show that less would do";
        case Basis::unmeasured_nodes:
            return "not every node was measured";
        case Basis::earlier_runs:
            return "the job was requeued, and only 'highwater advise' sees all its runs";
        case Basis::between_polls:
            return "the job ended before Slurm's first poll";
        case Basis::unlisted_steps:
            return "its many sruns ask for memory themselves";
        case Basis::running:
            return "the job has not ended, so its need is only a minimum";
        case Basis::unfinished:
            return "the run did not finish, so its need is only a minimum";
        case Basis::partial:
            return "a step's last figures are missing, so the need is only a minimum";
        case Basis::node_out_of_memory:
            return "the node ran out of memory, and the request was not the cause";
        default:
            return {};
    }
}

}  // namespace

std::string advice_text(const Advice& advice) {
    std::string option = option_text(advice.option);
    if (const auto reason = reason_to_keep(advice.basis); !reason.empty()) {
        return fmt::format("{} {} because {}", advice.is_request ? "keep" : "at least", option,
                           reason);
    }
    if (advice.step && advice.step->killed) {
        return fmt::format("{} {} for the job, and raise the srun's own option: at least {}",
                           advice.is_request ? "keep" : "at least", option,
                           srun_text(*advice.step));
    }
    switch (advice.basis) {
        case Basis::killed:
            return "at least " + option + " and double it if it is killed again";
        case Basis::at_limit:
            return "at least " + option + " because the run stopped with its request used up";
        case Basis::upper_bound:
            return option + " from the upper bound";
        case Basis::reserved:
            return option + " because its sruns ask for that much themselves" +
                   (advice.step ? "; enough would be " + srun_text(*advice.step) : "");
        default:
            return option;
    }
}

std::string_view caveat_of(Gatherer gatherer) {
    constexpr std::array caveats{
        "",
        "sampled PSS, which misses spikes and tmpfs",
        "from a stock Slurm plugin, which can miss spikes and count cache or shared pages",
        "from a stock plugin or from sampled PSS, which cannot be told apart; both can miss spikes",
    };
    return caveats.at(static_cast<std::size_t>(gatherer));
}

std::string files_text(const Record& record, const Usage& usage) {
    constexpr Bytes more_than_code = mib(16);
    std::vector<std::string> parts;
    if (usage.locked_files >= more_than_code) {
        parts.push_back(size_text(*usage.locked_files) + " locked that was already cached");
    }
    if (const Bytes files = files_in_use(usage); files >= more_than_code) {
        const bool mapped = usage.mapped_files >= files;
        parts.push_back(size_text(files) + (mapped ? " mapped" : " read over and over"));
    }
    if (const Bytes dirty = unwritten_network_files(record, usage); dirty >= more_than_code) {
        parts.push_back(size_text(dirty) + " waiting to be written");
    }
    if (parts.empty() || !usage.need) return {};
    return fmt::format("{}; the advice has room for that, besides the bare need of {}",
                       joined(parts, " and "), size_text(usage.need->estimate));
}

}  // namespace highwater
