// How this site has set Highwater up, and what Slurm calls this node.
#pragma once

#include <optional>
#include <string>

#include "common/record/policy.hpp"
#include "common/settings.hpp"
#include "common/slurm/config.hpp"

namespace highwater {

struct Site {
    std::optional<std::string> slurm_conf_path;
    Config slurm_conf;
    std::optional<std::string> plugstack_path;  // where Slurm would look; it need not exist
    Config plugstack;
    std::optional<ConfigLine> spank_line;  // the one that loads spank_highwater.so

    // JobAcctGatherParams, then the plugstack.conf line. %n is not yet expanded.
    Settings settings;
    std::vector<Error> bad_settings;
};

// Never fails: what cannot be read is listed in the result, and the defaults stand in for it.
Site read_site(const std::optional<std::string>& slurm_conf = find_slurm_conf());

// From the settings, slurm.conf and cgroup.conf. Without a slurm.conf, `otherwise` stands.
Policy policy_of(const Site& site, const Policy& otherwise = {});

// SLURMD_NODENAME, else the NodeName that slurm.conf gives this host, else the short host name.
std::string node_name();

// The site's settings for this node, with `dir`, if given, as the state folder.
Settings settings_here(const std::optional<std::string>& dir, const Site& site = read_site());

}  // namespace highwater
