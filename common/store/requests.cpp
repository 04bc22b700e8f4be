#include "common/store/requests.hpp"

#include "common/advice/advice.hpp"
#include "common/record/json.hpp"
#include "common/store/layout.hpp"

namespace highwater {

SaveStep save_request(const Record& record, const std::string& dir) {
    const StepRecord& step = record.steps.at(0);
    return {dir, record.job.id, record.job.uid,
            StepFile{step.started, step.id, !step.partial}.name(), to_json(record)};
}

}  // namespace highwater
