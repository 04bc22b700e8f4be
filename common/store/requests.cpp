#include "common/store/requests.hpp"

#include "common/record/json.hpp"

namespace highwater {
namespace {

// A slurmstepd serves one step, and loads this library as it starts.
const Clock::time_point slurmstepd_started = Clock::now();

}  // namespace

SaveStep save_request(const Record& record, const std::string& dir) {
    const StepRecord& step = record.steps.at(0);
    return {dir,           record.job.id,  record.job.uid, step.id, slurmstepd_started,
            !step.partial, to_json(record)};
}

}  // namespace highwater
