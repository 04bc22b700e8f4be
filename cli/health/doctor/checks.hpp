// The doctor's examinations. Each has a file of its own.
#pragma once

#include "cli/health/cgroups/hierarchies.hpp"
#include "cli/health/doctor/check.hpp"
#include "cli/health/doctor/plugin_file.hpp"
#include "cli/health/processes.hpp"
#include "common/slurm/site.hpp"

namespace highwater::doctor {

// Where the build puts things.
struct Installation {
    std::string plugins;
    std::string library;
    std::string helper;
};

// What the examinations share.
struct Patient {
    Site site;
    Settings settings;  // with this node's name filled in
    std::optional<Release> slurm;
    Installation installed;
    std::vector<cgroups::Hierarchy> hierarchies;
    health::Processes processes = health::Processes();

    // A value from slurm.conf, in lower case. Empty if it is not set.
    [[nodiscard]] std::string slurm_value(std::string_view key) const;
    [[nodiscard]] bool uses_gather_plugin() const;

    // The hierarchy with the memory controller, or null.
    [[nodiscard]] const cgroups::Hierarchy* memory_hierarchy() const;
};

constexpr std::string_view gather_file = "jobacct_gather_highwater.so";
constexpr std::string_view spank_file = "spank_highwater.so";

Checks check_installation(const Patient& patient);
Checks check_configuration(const Patient& patient);
Checks check_kernel(const Patient& patient);
Checks check_state_folder(const Patient& patient);
Checks check_slurmd(const Patient& patient);

// A helper that seems stuck is watched for `patience` before it is called so.
Checks check_helpers(const Patient& patient, Milliseconds patience = 3s);

// Runs a job of known size on this node.
Check check_with_job(const Patient& patient);

}  // namespace highwater::doctor
