#include "common/slurm/site.hpp"

#include <unistd.h>

#include <array>

#include "common/base/environment.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater {

Site read_site(const std::optional<std::string>& slurm_conf) {
    Site site;
    if (!slurm_conf) return site;
    site.slurm_conf_path = slurm_conf;
    site.slurm_conf = read_config(*slurm_conf);
    site.bad_settings = apply_gather_params(
        site.settings, site.slurm_conf.value("JobAcctGatherParams").value_or(""));

    site.plugstack_path =
        beside(*slurm_conf, site.slurm_conf.value("PlugStackConfig").value_or("plugstack.conf"));
    site.plugstack = read_config(*site.plugstack_path);
    for (const ConfigLine& line : site.plugstack.lines) {
        if (line.words.size() < 2 || !line.words[1].ends_with("spank_highwater.so")) continue;
        site.spank_line = line;
        for (std::size_t at = 2; at < line.words.size(); ++at) {
            const auto applied = apply_setting(site.settings, line.words[at]);
            if (!applied) site.bad_settings.push_back(applied.error());
        }
        break;
    }
    return site;
}

Policy policy_of(const Site& site, const Policy& otherwise) {
    if (site.slurm_conf.lines.empty()) return otherwise;
    const auto setting = [](const Config& config, std::string_view key) {
        return lower_case(config.value(key).value_or(""));
    };
    const auto has = [&](std::string_view key, std::string_view word) {
        return setting(site.slurm_conf, key).find(word) != std::string::npos;
    };
    Policy policy{site.settings.headroom_percent};
    policy.vsize_percent =
        parse_number<unsigned>(setting(site.slurm_conf, "VSizeFactor")).value_or(0);
    policy.over_memory_kill = has("JobAcctGatherParams", "overmemorykill");
    policy.schedules_memory = has("SelectTypeParameters", "cr_")
                                  ? has("SelectTypeParameters", "memory")
                                  : !has("SelectType", "linear");

    const Config cgroup = read_config(beside(site.slurm_conf_path.value_or(""), "cgroup.conf"));
    const auto percent = parse_number<double>(setting(cgroup, "AllowedRAMSpace"));
    const std::string enforced = setting(cgroup, "ConstrainRAMSpace");
    if (percent > 0.0 && (enforced == "yes" || enforced == "true" || enforced == "1")) {
        policy.allowed_ram_percent = static_cast<unsigned>(std::min(*percent, 1000.0));
    }
    return policy;
}

std::string node_name() {
    if (auto name = environment("SLURMD_NODENAME")) return *name;

    std::array<char, 256> buffer{};
    gethostname(buffer.data(), buffer.size() - 1);
    std::string_view full = buffer.data();
    std::string host(take_until(full, '.'));

    // scontrol answers this from slurm.conf, host ranges and all, without the controller.
    const auto aliases = output_lines({{"scontrol", "show", "aliases", host}, 5s});
    if (!aliases || aliases->empty()) return host;
    const auto names = split(aliases->front(), ' ');
    return names.empty() ? host : std::string(names.front());
}

Settings settings_here(const std::optional<std::string>& dir, const Site& site) {
    Settings settings = site.settings;
    if (dir) settings.dir = *dir;
    const bool per_node = (settings.dir + settings.archive).find("%n") != std::string::npos;
    return per_node ? for_node(std::move(settings), node_name()) : settings;
}

}  // namespace highwater
