// What a plugin tells the sampler before the tasks start.
#pragma once

#include <functional>

#include "common/base/worker.hpp"
#include "common/record/record.hpp"
#include "common/sampler/protocol.hpp"

namespace highwater {

struct NearLimit {
    Bytes need;
    Bytes limit;
    std::function<std::vector<pid_t>()> list_processes;  // the step's; valid only during `give`
};

struct Warning {
    unsigned percent = 0;
    std::function<void(NearLimit)> give;  // called once, on the sampler's thread: it must not block
};

// Only the SPANK plugin knows whose job this is, so only with it are records saved.
struct Recording {
    JobFacts job;
    std::string step;
    StepRequest request;
    std::optional<std::string> step_name;
    std::vector<std::uint32_t> gpus = {};  // the step's, by their index on the node
};

struct StepSetup {
    Settings settings;
    Policy policy;
    Log log;
    std::string helper_path;
    std::optional<Recording> recording;
    std::optional<Warning> warning;
    std::string proc = "/proc";
};

}  // namespace highwater
