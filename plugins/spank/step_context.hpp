// What SPANK tells us about the step that slurmstepd is about to run.
#pragma once

#include "common/render/format.hpp"
#include "common/sampler/step_setup.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

struct StepContext {
    Recording recording;
    Identity user;
    std::uint32_t local_tasks = 0;
    std::uint32_t node_index = 0;  // among the step's nodes
    bool first_node = true;
    Charset charset = Charset::ascii;

    static StepContext read(spank_t spank);

    [[nodiscard]] bool is_batch() const { return recording.step == "batch"; }
    [[nodiscard]] bool is_extern() const { return recording.step == "extern"; }
};

// A variable in the job's environment. The user controls these, so none may steer what root does.
std::optional<std::string> job_variable(spank_t spank, const char* name);
std::optional<std::uint32_t> job_number(spank_t spank, const char* name);

// "JOB.STEP", with which srun marks a variable, so that no other step takes it for its own.
std::string step_tag(spank_t spank);

// In srun: its command line, up to the user's command.
std::vector<std::string> srun_options(spank_t spank);

// The node's name, from the environment that slurmd gave this process.
std::string node_name();

template <class T>
std::optional<T> item(spank_t spank, spank_item_t what) {
    T value{};
    return spank_get_item(spank, what, &value) == ESPANK_SUCCESS ? std::optional(value)
                                                                 : std::nullopt;
}

}  // namespace highwater
