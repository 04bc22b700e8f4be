#include "common/slurm/file_pattern.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace highwater {
namespace {

std::optional<std::string> pattern_value(char letter, std::size_t width,
                                         const PatternValues& values) {
    constexpr std::size_t widest = 10;
    const auto padded = [&](std::uint32_t number) {
        return fmt::format("{:0>{}}", number, std::min(width, widest));
    };
    const JobFacts& job = values.job;
    const std::uint32_t array_task = job.array_task.value_or(0xfffffffe);  // as Slurm does
    const auto step = parse_number<std::uint32_t>(values.step);
    switch (letter) {
        case 'A':
            return padded(job.array_id.value_or(job.id));
        case 'a':
            return padded(array_task);
        case 'b':
            return padded(array_task % 10);
        case 'J':
            return values.step == "batch" ? padded(job.id) : padded(job.id) + "." + values.step;
        case 'j':
            return padded(job.id);
        case 'N':
            return job.node;
        case 'n':
            return padded(values.node_index);
        case 'r':
            return padded(job.restart_count.value_or(0));
        case 's':
            return step ? padded(*step) : values.step;
        case 't':
            return padded(values.first_task);
        case 'u':
            return values.user;
        case 'x':
            return job.name;
        case '%':
            return "%";
        default:
            return std::nullopt;
    }
}

}  // namespace

std::string expand_pattern(std::string_view pattern, const PatternValues& values) {
    std::string path;
    while (!pattern.empty()) {
        const auto letter =
            pattern[0] == '%' ? pattern.find_first_not_of("0123456789", 1) : pattern.size();
        std::optional<std::string> value;
        if (letter < pattern.size()) {
            const auto width = parse_number<std::size_t>(pattern.substr(1, letter - 1));
            value = pattern_value(pattern[letter], width.value_or(0), values);
        }
        path += value.value_or(std::string(1, pattern[0]));
        pattern.remove_prefix(value ? letter + 1 : 1);
    }
    return path;
}

bool names_the_node(std::string_view pattern) {
    PatternValues other;
    other.job.node = "n";
    other.node_index = other.first_task = 1;
    return expand_pattern(pattern, {}) != expand_pattern(pattern, other);
}

}  // namespace highwater
