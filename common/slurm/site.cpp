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
