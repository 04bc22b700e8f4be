// Puts the steps and runs of a job in order. The wall clock cannot, since it can be set back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/units.hpp"

namespace highwater {

struct BootTime {
    // A digest of the kernel's boot id, for a state folder that outlives a reboot.
    std::uint32_t boot = 0;
    Milliseconds uptime{};

    static BootTime of(Clock::time_point time);

    // Both as one decimal number, for a file's name.
    [[nodiscard]] std::string text() const;
    static std::optional<BootTime> parse(std::string_view text);

    [[nodiscard]] bool in_earlier_boot() const;

    // False if the two cannot be compared.
    [[nodiscard]] bool before(const BootTime& other) const {
        return boot == other.boot && uptime < other.uptime;
    }

    bool operator==(const BootTime&) const = default;
};

}  // namespace highwater
