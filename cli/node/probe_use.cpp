#include "cli/node/probe_use.hpp"

#include "common/kernel/probe.hpp"

namespace highwater::cli {

ProbeUse probe_use(const Settings& settings) {
    const std::string sampled = "peaks between samples are inferred: ";
    if (exists(off_switch)) return {false, "switched-off", "the off switch keeps it unloaded"};
    if (!settings.probe) {
        return {false, "disabled", sampled + "probe=no is set", "Remove that to measure them."};
    }

    const auto status = read_probe_status();
    if (status && !status->error.empty()) {
        return {false, status->reason, sampled + status->error,
                std::string("To try again, remove ") + probe_paths::folder + "."};
    }

    // Only root may ask the kernel, so others go by the status alone.
    if (status && (geteuid() != 0 || probe_is_attached(*status))) {
        return {true, status->attachment,
                "peaks are measured by the kernel probe, attached with " + status->attachment};
    }
    if (!exists(probe_loader_beside(HIGHWATER_HELPER))) {
        return {false, "not-built", sampled + "this build has no kernel probe",
                "Build with -Dprobe=enabled, which needs libbpf and clang."};
    }
    return {false, "not-loaded", "the kernel probe is not loaded; the next step will load it"};
}

}  // namespace highwater::cli
