// Which Slurm a plugin was built for, found without loading it.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"

namespace highwater::doctor {

struct Release {
    unsigned year = 0;
    unsigned month = 0;
    unsigned patch = 0;

    auto operator<=>(const Release&) const = default;
    [[nodiscard]] std::string text() const;
};

// What `slurmd -V` prints: "slurm 24.11.5", or on Debian "slurm-wlm 24.11.5".
std::optional<Release> parse_release(std::string_view text);

// From the `plugin_version` that the shared object `image` exports.
std::optional<Release> built_for(std::string image);

}  // namespace highwater::doctor
