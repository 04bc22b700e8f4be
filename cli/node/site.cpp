#include "cli/node/site.hpp"

#include <unistd.h>

#include "cli/node/process_table.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"

namespace highwater::cli {
namespace {

bool slurm_is_here() {
    return find_program("scontrol") ||
           !ProcessTable().named("slurmd").value_or(std::vector<Process>{}).empty();
}

Site read_site_or_warn() {
    Site site = read_site();
    const auto& path = site.slurm_conf_path;
    const std::string effect = ", so the site's settings are not used; set SLURM_CONF to its path";
    if (path && access(path->c_str(), R_OK) != 0) {
        complain(fail_call("read", *path).value().message + effect);
    } else if (!path && slurm_is_here()) {
        complain("cannot find slurm.conf" + effect);
    }
    return site;
}

}  // namespace

const Site& this_site() {
    static const Site site = read_site_or_warn();
    return site;
}

std::string state_folder(const std::optional<std::string>& dir) {
    return settings_here(dir, dir ? Site{} : this_site()).dir;
}

}  // namespace highwater::cli
