// What both plugins need at their border with Slurm.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "common/sampler/step_monitor.hpp"
#include "plugins/site_policy.hpp"
#include "plugins/spank_api.hpp"

#define HIGHWATER_EXPORT extern "C" __attribute__((visibility("default")))

namespace highwater {

// slurmstepd copies errors to the user's stderr. Our own troubles are for the admin alone.
inline void log_for_admin(const std::string& line) { slurm_info("highwater: %s", line.c_str()); }

// A busy node is no fault: the writer carries on, and the record is only late.
inline void log_write_error(const std::string& action, const Settings& settings,
                            const Error& error) {
    const bool busy = error.code == EINPROGRESS;
    (busy ? slurm_verbose : slurm_info)("highwater: %s in %s: %s%s", action.c_str(),
                                        settings.dir.c_str(), error.message.c_str(),
                                        busy ? "" : "; check that folder, or move it with dir=");
}

// Runs the body of an entry point. Whatever goes wrong, the job runs on.
template <class Body>
int catch_exceptions(const char* entry_point, Body&& body) noexcept {
    try {
        body();
    } catch (const std::exception& error) {
        slurm_info("highwater: internal error in %s, please report it: %s", entry_point,
                   error.what());
    }
    return 0;
}

// The two plugins share one library, and a half-finished upgrade can leave them different builds.
inline bool library_matches() {
    if (std::string_view(library_version()) == HIGHWATER_VERSION) return true;
    slurm_info(
        "highwater: this plugin is version %s but libhighwater.so is %s, so it stands down; "
        "reinstall Highwater",
        HIGHWATER_VERSION, library_version());
    return false;
}

inline StepSetup basic_setup(Settings settings) {
    StepSetup setup;
    setup.policy = policy_in_stepd(settings);
    setup.settings = std::move(settings);
    setup.log = log_for_admin;
    setup.helper_path = HIGHWATER_HELPER;
    return setup;
}

}  // namespace highwater
