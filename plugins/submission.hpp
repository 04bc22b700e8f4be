// What sbatch, salloc or srun has been told about sizing. Only a SPANK plugin can add options, and
// only a cli_filter plugin is meant to change a request, so the two share this.
#pragma once

#include <functional>

#include "common/advice/retry.hpp"

namespace highwater {

enum class AutoSizing { no, with_retry, without_retry };

struct Submission {
    AutoSizing sizing = AutoSizing::no;
    RetryPolicy retry;
    std::function<bool()> site_retries;  // parses the settings, so it is called only if need be
    bool filtered = false;               // the cli_filter plugin has seen it
};

Submission& submission();

}  // namespace highwater
