#include "common/store/boot_time.hpp"

#include <charconv>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

// In the number, the last 13 digits are milliseconds. The boot's digest gets what 63 bits leave.
constexpr std::int64_t milliseconds_per_boot = 10'000'000'000'000;
constexpr std::uint32_t most_boots = 900'000;

std::uint32_t this_boot() {
    static const std::uint32_t digest = [] {
        const std::string id = text_of("/proc/sys/kernel/random/boot_id");
        std::uint32_t first_group = 0;
        std::from_chars(id.data(), id.data() + id.size(), first_group, 16);
        return 1 + first_group % most_boots;
    }();
    return digest;
}

}  // namespace

BootTime BootTime::of(Clock::time_point time) {
    return {this_boot(), std::chrono::floor<Milliseconds>(time.time_since_epoch())};
}

std::string BootTime::text() const {
    return std::to_string(boot * milliseconds_per_boot + uptime.count());
}

std::optional<BootTime> BootTime::parse(std::string_view text) {
    const auto number = parse_number<std::int64_t>(text);
    if (!number || *number < 0) return std::nullopt;
    return BootTime{static_cast<std::uint32_t>(*number / milliseconds_per_boot),
                    Milliseconds(*number % milliseconds_per_boot)};
}

bool BootTime::in_earlier_boot() const { return boot != this_boot(); }

}  // namespace highwater
