#include "plugins/spank/site_settings.hpp"

#include <span>

#include "plugins/slurm_internals.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

// Only slurmd logs a bad setting, so that it is not repeated by every step and every srun.
Settings read_settings(int count, char** arguments) {
    Settings settings;
    apply_gather_params(settings, slurm::gather_params());
    for (const char* argument : std::span(arguments, static_cast<std::size_t>(count))) {
        const auto applied = apply_setting(settings, argument);
        if (!applied && spank_context() == S_CTX_SLURMD) {
            slurm_error("highwater: plugstack.conf: %s", applied.error().message.c_str());
        }
    }
    return settings;
}

Settings read_node_settings(int count, char** arguments) {
    return for_node(read_settings(count, arguments), node_name());
}

}  // namespace highwater
