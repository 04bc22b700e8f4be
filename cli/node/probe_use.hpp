// Whether new steps on this node are measured by the kernel probe or by samples, and why.
#pragma once

#include <string>

#include "common/settings.hpp"

namespace highwater::cli {

struct ProbeUse {
    bool active = false;
    std::string reason;  // a word or two, for a metric
    std::string finding;
    std::string fix = {};
};

ProbeUse probe_use(const Settings& settings);

}  // namespace highwater::cli
