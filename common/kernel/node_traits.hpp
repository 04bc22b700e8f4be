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

// Whether a task can lose its CPU at any point in the kernel, as on x86 from Linux 7.0. Yes, if the
// mode is chosen at boot and cannot be read, as under lockdown.
bool kernel_may_preempt(const std::string& version = text_of("/proc/sys/kernel/version"),
                        const std::string& modes = text_of("/sys/kernel/debug/sched/preempt"));

}  // namespace highwater
