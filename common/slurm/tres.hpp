// The lists of TRES that sacct prints, such as "cpu=00:00:01,mem=2048".
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "common/base/units.hpp"

namespace highwater {

// Those that Highwater reads.
enum class Tres {
    cpu,
    mem,
    node,
    vmem,
    pages,
    disk,
    mem_low,
    mem_pss,
    mem_node,
    mem_high,
    gpu,
    gpu_memory,
    gpu_utilization,
    other
};

// A report on a site reads tens of millions of these, so each is gone through once. It keeps views
// of the text.
class TresList {
public:
    explicit TresList(std::string_view list);

    // Empty if the list lacks it.
    [[nodiscard]] std::string_view text(Tres which) const {
        return values_.at(static_cast<std::size_t>(which));
    }

    [[nodiscard]] std::optional<std::uint64_t> number(Tres which) const;

    // Usage is in bare bytes, and an allocation has a unit. Slurm stores 0 for a task that ended
    // before its first poll, so that is unknown.
    [[nodiscard]] std::optional<Bytes> size(Tres which) const;

private:
    std::array<std::string_view, static_cast<std::size_t>(Tres::other) + 1> values_{};
};

}  // namespace highwater
