#include "common/record/request.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

constexpr std::array<std::string_view, 3> option_names{"--mem", "--mem-per-cpu", "--mem-per-gpu"};

// getopt takes any abbreviation that is not ambiguous.
std::optional<Per> form_named(std::string_view name) {
    if (name == option_names[0]) return Per::node;
    if (name.size() <= std::string_view("--mem-per-").size()) return std::nullopt;
    if (option_names[1].starts_with(name)) return Per::cpu;
    if (option_names[2].starts_with(name)) return Per::gpu;
    return std::nullopt;
}

// Slurm also takes "2GB", and rounds up to whole MiB.
std::optional<Bytes> option_size(std::string_view text) {
    if (text.ends_with('B') || text.ends_with('b')) text.remove_suffix(1);
    const auto size = parse_size(text);
    return size > Bytes{} ? std::optional(rounded_up(*size, mib(1))) : std::nullopt;
}

}  // namespace

std::uint64_t MemoryOption::units_in(Bytes share) const {
    if (per == Per::node || size == Bytes{}) return 1;
    return std::max<std::uint64_t>(1, share.count / size.count);
}

std::string mem_option_text(Bytes size) {
    const std::uint64_t count = rounded_up(size, mib(1)).count / mib(1).count;
    if (count > 0 && count % 1024 == 0) return fmt::format("{}G", count / 1024);
    return fmt::format("{}M", count);
}

std::string option_text(const MemoryOption& option) {
    return fmt::format("{}={}", option_names.at(static_cast<std::size_t>(option.per)),
                       mem_option_text(option.size));
}

std::vector<MemoryOption> memory_options_in(const std::vector<std::string_view>& words) {
    std::vector<MemoryOption> options;
    for (std::size_t at = 0; at < words.size(); ++at) {
        std::string_view value = words[at];
        const auto per = form_named(take_until(value, '='));
        if (!per) continue;
        if (value.empty() && at + 1 < words.size()) value = words[at + 1];
        if (const auto size = option_size(value)) options.push_back({*per, *size});
    }
    return options;
}

std::optional<MemoryOption> option_in_environment(const std::vector<std::string_view>& variables,
                                                  const NodeShare& share) {
    constexpr std::array<std::string_view, 3> names{"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU",
                                                    "SLURM_MEM_PER_GPU"};
    std::optional<MemoryOption> found;
    for (std::string_view value : variables) {
        const auto* const name = std::ranges::find(names, take_until(value, '='));
        const auto size = name != names.end() ? option_size(value) : std::nullopt;
        if (!size) continue;

        const MemoryOption option{static_cast<Per>(name - names.begin()), *size};
        const std::uint64_t units = option.units_in(share.memory);
        if (option.size * units != share.memory) continue;
        if (option.per == Per::cpu && (units < share.cores || units > share.cpus)) continue;
        if (option.per == Per::gpu && units != share.gpus.value_or(units)) continue;
        found = option;
    }
    return found;
}

}  // namespace highwater
