// What a site can set, in JobAcctGatherParams or on the plugstack.conf line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater {

struct Retention {
    std::uint64_t jobs = 25'000;
    Milliseconds age = 24h;
    Bytes size = mib(64);
    Milliseconds history = 90 * 24h;
};

// Which jobs get a report that they did not ask for.
enum class Reporting { none, wasteful, all };

// A wasteful job leaves at least this share of its request unused, and at least this much a node.
struct WasteThreshold {
    unsigned percent = 50;
    Bytes size = mib(128);
};

struct Settings {
    Milliseconds interval = 2s;        // between samples while memory is flat
    Milliseconds idle_interval = 30s;  // once it has long been flat, and the probe is watching
    Milliseconds min_interval = 20ms;  // between samples while it moves fast
    bool pss = true;
    bool gpus = true;
    bool probe = true;  // wherever it loads
    std::string trace;  // a folder; empty: record none
    std::string dir = "/run/highwater";
    std::string archive;  // a folder; empty: keep none
    std::string history;  // likewise
    Retention keep;
    unsigned headroom_percent = 10;
    Reporting report = Reporting::none;
    WasteThreshold wasteful;
    unsigned retries = 5;         // for --mem-retry; 0: off
    Milliseconds heapwatch = 0s;  // 0: off
};

// Applies one "key=value". On failure `settings` is unchanged, and the error names the cure.
Result<> apply_setting(Settings& settings, std::string_view token);

// Applies JobAcctGatherParams, passing over Slurm's own options. Returns the bad tokens' errors.
std::vector<Error> apply_gather_params(Settings& settings, std::string_view params);

// Replaces %n, in the settings that name folders, by the node's name.
Settings for_node(Settings settings, std::string_view node);

// While this file exists, new steps run without the sampler and the helper.
constexpr const char* off_switch = "/run/highwater/off";

}  // namespace highwater
