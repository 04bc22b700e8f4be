// Slurm's configuration, as slurmstepd already has it in memory. Reading a file there could hang.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/text.hpp"
#include "common/record/policy.hpp"
#include "common/settings.hpp"
#include "plugins/slurm_internals.hpp"

namespace highwater {

// As "scontrol show config" prints it. Missing if slurmstepd has no cgroup configuration.
inline std::optional<std::string> cgroup_setting(std::string_view name) {
    xlist* const settings = slurm::cgroup_get_conf_list();
    if (settings == nullptr) return std::nullopt;
    std::string value;
    auto* const iterator = slurm_list_iterator_create(settings);
    while (const auto* setting = static_cast<slurm::KeyPair*>(slurm_list_next(iterator))) {
        if (setting->value != nullptr && setting->name == name) value = setting->value;
    }
    slurm_list_iterator_destroy(iterator);
    slurm_list_destroy(settings);
    return value;
}

inline Policy policy_in_stepd(const Settings& settings) {
    constexpr unsigned memory_is_consumable = 0x10;  // CR_MEMORY, later SELECT_MEMORY
    const slurm_conf_t& conf = slurm::slurm_conf;
    const std::string_view select_type = conf.select_type != nullptr ? conf.select_type : "";
    Policy policy{settings.headroom_percent, 100, conf.vsize_factor, conf.job_acct_oom_kill != 0,
                  conf.select_type_param != 0 ? (conf.select_type_param & memory_is_consumable) != 0
                                              : !select_type.ends_with("linear")};
    if (cgroup_setting("ConstrainRAMSpace") == "yes") {
        const std::string percent = cgroup_setting("AllowedRAMSpace").value_or("");
        policy.allowed_ram_percent = parse_number<unsigned>(percent.substr(0, percent.find('.')));
    }
    return policy;
}

}  // namespace highwater
