// The doctor's checks, one file for each subject. To add one, declare it here and list it in
// command.cpp.
#pragma once

#include "cli/doctor/check.hpp"
#include "cli/doctor/plugin_version.hpp"
#include "cli/node/hierarchies.hpp"
#include "cli/node/process_table.hpp"
#include "common/slurm/site.hpp"

namespace highwater::doctor {

// Where the build puts things.
struct Installation {
    std::string plugins;
    std::string library;
    std::string helper;
};

// What every check may need to know of this node.
struct Context {
    Site site;
    Settings settings;  // with this node's name filled in
    std::optional<Release> slurm;
    Installation installed;
    std::vector<cgroups::Hierarchy> hierarchies;
    cli::ProcessTable processes = cli::ProcessTable();

    // A value from slurm.conf, in lower case. Empty if it is not set.
    [[nodiscard]] std::string slurm_value(std::string_view key) const;
    [[nodiscard]] bool uses_gather_plugin() const;

    // The hierarchy with the memory controller, or null.
    [[nodiscard]] const cgroups::Hierarchy* memory_hierarchy() const;
};

constexpr std::string_view gather_file = "jobacct_gather_highwater.so";
constexpr std::string_view spank_file = "spank_highwater.so";

// In place of all the others, for a command that came without the plugins.
Checks check_for_user(const Context& context);

Checks check_installation(const Context& context);
Checks check_configuration(const Context& context);
Checks check_kernel(const Context& context);
Checks check_state_folder(const Context& context);
Checks check_slurmd(const Context& context);

// A helper that seems stuck must stay so for `watch_time` to be reported.
Checks check_helpers(const Context& context, Milliseconds watch_time = 3s);

// Runs a job of known size on this node.
Check check_with_job(const Context& context);

}  // namespace highwater::doctor
