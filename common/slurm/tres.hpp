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
        return has(present_, which) ? std::string_view(at(which).start, at(which).length) : "";
    }

    [[nodiscard]] std::optional<std::uint64_t> number(Tres which) const {
        return has(numbers_, which) ? std::optional(at(which).number) : std::nullopt;
    }

    // Usage is in bare bytes, and an allocation has a unit. Slurm stores 0 for a task that ended
    // before its first poll, so that is unknown.
    [[nodiscard]] std::optional<Bytes> size(Tres which) const {
        if (!has(present_, which)) return std::nullopt;
        const Bytes size = has(numbers_, which) ? Bytes{at(which).number} : size_with_unit(which);
        return size > Bytes{} ? std::optional(size) : std::nullopt;
    }

private:
    struct Value {
        const char* start;
        std::size_t length;
        std::uint64_t number;
    };

    static bool has(unsigned set, Tres which) {
        return (set >> static_cast<unsigned>(which) & 1U) != 0;
    }
    [[nodiscard]] const Value& at(Tres which) const {
        return values_[static_cast<std::size_t>(which)];
    }
    [[nodiscard]] Bytes size_with_unit(Tres which) const;

    // A bit for each value that has been set, and for each that is a bare number.
    unsigned present_ = 0;
    unsigned numbers_ = 0;
    std::array<Value, static_cast<std::size_t>(Tres::other) + 1> values_{};
};

}  // namespace highwater
