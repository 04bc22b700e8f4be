// One step's use of the node's kernel probe: has it loaded if need be, and notices when it goes.
#pragma once

#include "common/kernel/probe.hpp"
#include "common/sampler/step_setup.hpp"

namespace highwater {

// For slurmd as it starts, so that no step has to wait. It tries again after an earlier failure.
void prepare_probe(const Settings& settings, const std::string& helper_path);

// Has the loader unload the probe, if it is there. Detaching waits for every CPU, and we must not.
void dismiss_probe(const std::string& helper_path);

class ProbeUser {
public:
    // If the probe is not loaded yet, this waits a second for it. Under probe=no it unloads it.
    explicit ProbeUser(const StepSetup& setup);

    // The probe, the first time that this is called after it has become ready. Otherwise null.
    std::shared_ptr<Probe> newly_loaded();

    bool is_attached();

    // After either of these, the step goes on without the probe.
    void give_up(const std::string& why);
    void report_disagreement();

    void report_agreement();

private:
    void look_for_probe();

    Log log_;
    std::string helper_path_;
    std::shared_ptr<Probe> probe_;
    bool handed_out_ = false;
    bool loader_started_ = false;
    std::optional<Clock::time_point> looking_until_;
};

}  // namespace highwater
