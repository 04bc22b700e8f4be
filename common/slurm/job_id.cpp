#include "common/slurm/job_id.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"

namespace highwater {
namespace {

std::optional<std::uint32_t> digits(std::string_view text) {
    return trim(text) == text ? parse_number<std::uint32_t>(text) : std::nullopt;
}

// The parts of a heterogeneous step are "0+0", "0+1" and so on.
bool is_step(std::string_view text) {
    if (text == "batch" || text == "extern" || text == "interactive") return true;
    const auto plus = text.find('+');
    return digits(text.substr(0, plus)) &&
           (plus == std::string_view::npos || digits(text.substr(plus + 1)));
}

}  // namespace

std::optional<JobId> JobId::parse(std::string_view text) {
    JobId id;
    if (const auto dot = text.find('.'); dot != std::string_view::npos) {
        id.step = text.substr(dot + 1);
        if (!is_step(id.step)) return std::nullopt;
        text = text.substr(0, dot);
    }
    const auto mark = text.find_first_of("_+");
    id.number = digits(text.substr(0, mark)).value_or(0);
    if (id.number == 0) return std::nullopt;
    if (mark == std::string_view::npos) return id;

    const auto index = digits(text.substr(mark + 1));
    if (!index) return std::nullopt;
    (text[mark] == '_' ? id.array_task : id.het_offset) = index;
    return id;
}

JobId JobId::of(const JobFacts& job) {
    if (job.array_id && job.array_task) return {*job.array_id, job.array_task};
    if (job.het_leader && job.het_offset) return {*job.het_leader, std::nullopt, job.het_offset};
    return {job.id};
}

std::string JobId::job_text() const {
    if (array_task) return fmt::format("{}_{}", number, *array_task);
    if (het_offset) return fmt::format("{}+{}", number, *het_offset);
    return std::to_string(number);
}

bool JobId::names(const JobFacts& job) const {
    if (array_task) return job.array_id == number && job.array_task == array_task;
    if (het_offset) return job.het_leader == number && job.het_offset == het_offset;
    return job.id == number;
}

}  // namespace highwater
