// What this kernel can measure. Vendors backport, so its files decide and not its version.
#include <fmt/core.h>
#include <sys/stat.h>

#include "cli/doctor/checks.hpp"
#include "cli/node/probe_use.hpp"
#include "common/base/file.hpp"

namespace highwater::doctor {
namespace {

struct Feature {
    bool present = false;
    std::string_view name;
    std::string_view what;
    std::string_view without;
    std::string_view fix;
};

// v2's root lacks most memory files.
std::string any_memory_cgroup(const cgroups::Hierarchy& memory) {
    for (const std::string& name : child_cgroups(memory.point)) {
        if (std::string child = memory.point + "/" + name; exists(child + "/memory.stat"))
            return child;
    }
    return memory.point;
}

bool takes_writes(const std::string& path) {
    struct stat facts {};
    return stat(path.c_str(), &facts) == 0 && (facts.st_mode & S_IWUSR) != 0;
}

std::vector<Feature> cgroup_features(const cgroups::Hierarchy& memory) {
    const std::string file = any_memory_cgroup(memory) + "/memory.";
    const bool v1 = memory.version == CgroupVersion::v1;
    constexpr std::string_view newest = "This needs cgroup v2 and Linux 6.12.";
    return {
        {exists(file + (v1 ? "max_usage_in_bytes" : "peak")), "peak", "spikes between samples",
         "there is no peak counter, which widens the bounds unless the probe measures",
         "On cgroup v2 this needs Linux 5.19."},
        {!v1 && takes_writes(file + "peak"), "peak-reset", "spikes under an earlier peak",
         "without the probe, a spike below an earlier peak of page cache is measured less exactly",
         newest},
        {exists(file + (v1 ? "memsw.usage_in_bytes" : "swap.current")), "swap", "swap",
         "swapped-out memory is not counted", "If this node has swap, boot with swapaccount=1."},
        {!v1, "kernel-memory", "kernel memory by kind",
         "cgroup v1 does not say which kernel memory is cache, which widens the bounds",
         "This needs cgroup v2."},
        {!v1 && read_file(file + "pressure").has_value(), "pressure", "time stalled on memory",
         "time stalled on memory is unknown",
         "This needs cgroup v2, and on some kernels psi=1 at boot."}};
}

}  // namespace

Checks check_kernel(const Context& context) {
    Checks checks;
    std::vector<Feature> features;
    if (const cgroups::Hierarchy* memory = context.memory_hierarchy()) {
        checks.push_back({Level::ok, "cgroups",
                          fmt::format("cgroup v{} has the memory controller, at {}",
                                      static_cast<int>(memory->version), memory->point)});
        features = cgroup_features(*memory);
    } else {
        checks.push_back({Level::note, "cgroups",
                          "no memory controller is mounted, so the need is only sampled PSS",
                          "Boot with cgroup_enable=memory, and without cgroup_disable=memory."});
    }
    features.push_back({exists(context.processes.path(1, "smaps_rollup")), "pss", "PSS",
                        "PSS cannot be read cheaply", "This needs Linux 4.14."});
    features.push_back({geteuid() == 0 ? open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK).has_value()
                                       : exists("/dev/kmsg"),
                        "kernel-log", "the victims of OOM kills",
                        "the victims of OOM kills cannot be named",
                        "Let root read /dev/kmsg; a container must be given it."});

    std::string measured;
    Checks lacking;
    for (const Feature& each : features) {
        if (each.present) {
            measured.append(measured.empty() ? "it measures " : ", ").append(each.what);
        } else {
            lacking.push_back(
                {Level::note, each.name, std::string(each.without), std::string(each.fix)});
        }
    }
    if (!measured.empty()) checks.push_back({Level::ok, "kernel", measured});
    const cli::ProbeUse probe = cli::probe_use(context.settings);
    checks.push_back({probe.active ? Level::ok : Level::note, "probe", probe.finding, probe.fix});
    checks.insert(checks.end(), lacking.begin(), lacking.end());
    return checks;
}

}  // namespace highwater::doctor
