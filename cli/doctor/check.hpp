// The result of one check.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace highwater::doctor {

// A note is about something optional, and does not change the exit status.
enum class Level { ok, note, failed };

struct Check {
    Level level = Level::ok;
    std::string_view name;
    std::string finding;
    std::string fix = {};
};

using Checks = std::vector<Check>;

constexpr std::string_view level_text(Level level) {
    if (level == Level::ok) return "ok";
    return level == Level::note ? "note" : "failed";
}

}  // namespace highwater::doctor
