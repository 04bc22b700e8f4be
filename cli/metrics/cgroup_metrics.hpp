// An audit of the cgroups, for Prometheus.
#pragma once

#include "cli/node/cgroup_audit.hpp"

namespace highwater::cgroups {

std::string audit_metrics(const Audit& found);

}  // namespace highwater::cgroups
