// Where the node's kernel probe is, or why there is none. highwater-probe writes this, and steps,
// doctor and metrics read it. Each version of Highwater has its own probe, so that steps which
// outlive an upgrade keep theirs.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/file.hpp"

namespace highwater {

namespace probe_paths {

constexpr const char* folder = "/run/highwater-probe";
constexpr const char* pins = "/sys/fs/bpf/highwater";  // with a folder of links for each version

// These follow the version in the names of the files in `folder`.
constexpr const char* status = ".status";
constexpr const char* users = ".users";    // each step holds a shared lock on it
constexpr const char* logged = ".logged";  // a step has logged the status's error

std::string file(const char* kind, std::string_view version = HIGHWATER_VERSION);
std::string pin_folder(std::string_view version = HIGHWATER_VERSION);
std::vector<std::string> pinned_versions();

}  // namespace probe_paths

struct ProbeStatus {
    // If these two are set, nothing else is.
    std::string error;   // its cause and its cure
    std::string reason;  // the same in a word or two, for a metric

    std::string attachment;  // "fentry" or "kprobe"

    // The kernel's ids of one of its programs, and of the maps of probe_maps.h.
    std::uint32_t program = 0;
    std::uint32_t node = 0;
    std::uint32_t cgroups = 0;
    std::uint32_t collected = 0;
    std::uint32_t runtimes = 0;

    [[nodiscard]] std::string text() const;
    static ProbeStatus parse(std::string_view text);
};

// Missing if nobody has tried to load it since it was last unloaded.
std::optional<ProbeStatus> read_probe_status(
    const std::string& path = probe_paths::file(probe_paths::status));

// Where highwater-probe is, unless Highwater was built without it.
std::string probe_loader_beside(const std::string& helper_path);

// Detaches the probes of all versions. Running steps notice at their next sample.
void unload_probe();

void remove_probe_pins(std::string_view version = HIGHWATER_VERSION);

}  // namespace highwater
