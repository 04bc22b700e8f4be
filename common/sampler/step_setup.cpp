#include "common/sampler/step_setup.hpp"

#include "common/record/json.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {

SaveStep save_request(const Record& record, const std::string& dir) {
    const StepRecord& step = record.steps.at(0);
    return {dir, record.job.id, record.job.uid,
            PieceName{step.started, step.id, !step.partial}.file(), to_json(record)};
}

}  // namespace highwater
