#include "common/advice/suggestion.hpp"

#include "common/record/json.hpp"

namespace highwater {
namespace {

std::optional<std::uint64_t> in_mib(const std::optional<Bytes>& size) {
    return size ? std::optional(size->count / mib(1).count) : std::nullopt;
}

}  // namespace

Suggestion suggestion_of(const std::optional<Advice>& advice) {
    Suggestion suggestion;
    if (!advice) return suggestion;
    suggestion.least = advice->least;
    suggestion.option = option_text(advice->option);
    suggestion.mem_mib = in_mib(advice->mem);
    if (advice->option.per == Per::cpu) suggestion.mem_per_cpu_mib = in_mib(advice->option.size);
    if (advice->option.per == Per::gpu) suggestion.mem_per_gpu_mib = in_mib(advice->option.size);
    suggestion.with_cache_mib = in_mib(advice->with_cache);
    suggestion.is_minimum = advice->is_minimum;
    if (advice->step && advice->step->killed) {
        suggestion.step = advice->step->step;
        suggestion.step_option = option_text(advice->step->option);
    }
    return suggestion;
}

std::optional<Advice> advise_on_node(Run run, const Policy& policy) {
    run.allocation.nodes = 1;
    return advise(run, policy);
}

Suggestion suggestion_for_node(const Run& run, const Policy& policy) {
    Suggestion suggestion = suggestion_of(advise_on_node(run, policy));
    if (run.allocation.nodes > 1) suggestion.option.reset();
    return suggestion;
}

std::string to_epilog_json(const Record& node) {
    return to_json(node, suggestion_for_node(run_of(node), node.policy));
}

std::string to_report_json(const Record& node) {
    return node.job.node_count > 1U ? to_json(node) : to_epilog_json(node);
}

}  // namespace highwater
