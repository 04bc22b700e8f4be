// Reads what the model must know about this node.
#pragma once

#include <string>

#include "common/base/file.hpp"
#include "common/model/observation.hpp"

namespace highwater {

NodeTraits read_node_traits(
    const std::string& huge_page_settings = "/sys/kernel/mm/transparent_hugepage",
    std::uint64_t cpus = static_cast<std::uint64_t>(sysconf(_SC_NPROCESSORS_ONLN)),
    const std::string& release = text_of("/proc/sys/kernel/osrelease"));

}  // namespace highwater
