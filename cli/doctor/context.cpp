#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"

namespace highwater::doctor {

std::string Context::slurm_value(std::string_view key) const {
    return lower_case(site.slurm_conf.value(key).value_or(""));
}

bool Context::uses_gather_plugin() const {
    return slurm_value("JobAcctGatherType").find("highwater") != std::string::npos;
}

const cgroups::Hierarchy* Context::memory_hierarchy() const {
    const auto found = std::ranges::find_if(hierarchies, [](const cgroups::Hierarchy& each) {
        if (each.version == CgroupVersion::v1) return each.has("memory");
        return text_of(each.point + "/cgroup.controllers").find("memory") != std::string::npos;
    });
    return found == hierarchies.end() ? nullptr : &*found;
}

}  // namespace highwater::doctor
