#include "common/advice/forwarded.hpp"

#include "common/advice/room.hpp"

namespace highwater {
namespace {

// A maximum cannot bring a second figure from the same node along, so a small count rides in the
// low bits of a size. To a person reading sacct, the cell is still that size.
constexpr std::uint64_t count_range = 4096;

std::uint64_t with_count(Bytes size, std::uint64_t count) {
    return rounded_up(size, Bytes{count_range}).count + count;
}

std::optional<std::uint64_t> cell_of(const std::optional<Bytes>& size) {
    return size ? std::optional(size->count) : std::nullopt;
}

std::optional<std::uint64_t> cell_of(const std::optional<MemoryOption>& option) {
    if (!option) return std::nullopt;
    return with_count(option->size, static_cast<std::uint64_t>(option->per));
}

std::optional<Bytes> size_in(const std::optional<std::uint64_t>& cell) {
    return cell ? std::optional(Bytes{*cell}) : std::nullopt;
}

std::optional<MemoryOption> option_in(const std::optional<std::uint64_t>& cell) {
    if (cell < count_range) return std::nullopt;
    const std::uint64_t form = *cell % count_range;
    if (form > static_cast<std::uint64_t>(Per::gpu)) return std::nullopt;
    return MemoryOption{static_cast<Per>(form), Bytes{*cell - form}};
}

}  // namespace

OutTres tres_to_forward(const Record& step_on_node) {
    const Record& record = step_on_node;
    const StepRecord& step = record.steps.at(0);
    OutTres tres;
    tres.pss.max = cell_of(std::max(record.usage.mapped_files, step.usage.mapped_files));
    const auto least = least_request_in(record);
    if (record.job.id == 0 || !least) return tres;

    tres.node.max = least->per_node.count;
    tres.high.max = cell_of(least->per_unit);
    tres.high.min = cell_of(own_option_of(record, step));
    if (killed_by_own_option(record, step)) tres.low.min = cell_of(least_own_option(record, step));

    // The extern step has no environment, and so cannot know the form of the request.
    const auto option = record.job.option();
    if (step.id != "extern") tres.node.min = cell_of(option);
    if (least->per_unit && record.usage.need && record.job.requested) {
        const std::uint64_t units = option->units_in(*record.job.requested);
        if (units < count_range)
            tres.low.max = with_count(record.usage.need->estimate / units, units);
    }

    const auto scope = oom_scope_of(record, step);
    if (scope == OomScope::node) tres.node.total = 1;
    if (scope == OomScope::job) tres.high.total = 1;
    if (scope == OomScope::step) tres.low.total = 1;
    return tres;
}

Forwarded forwarded_in(const OutTres& tres) {
    Forwarded found;
    if (tres.node.max) found.least_request = {Bytes{*tres.node.max}, size_in(tres.high.max)};
    found.job_option = option_in(tres.node.min);
    found.own_option = option_in(tres.high.min);
    found.least_own_option = size_in(tres.low.min);
    found.mapped_files = size_in(tres.pss.max);
    if (const std::uint64_t units = tres.low.max.value_or(0) % count_range; units > 0) {
        found.fullest = {Bytes{*tres.low.max - units} * units, units};
    }
    if (tres.node.total > 0U) found.oom_scope = OomScope::node;
    if (tres.high.total > 0U) found.oom_scope = OomScope::job;
    if (tres.low.total > 0U) found.oom_scope = OomScope::step;
    return found;
}

}  // namespace highwater
