// Writes records into the state folder.
#pragma once

#include "common/store/locked_state.hpp"
#include "common/store/requests.hpp"

namespace highwater {

// Returns the record of the whole job so far, if the request asks for it.
Result<std::string> save_step(const SaveStep& request, const StillQueued& still_queued = {});

// The JSON of a job's record. The helper gives one that adds the advice.
using RecordText = std::string (*)(const Record&);
std::string without_advice(const Record& record);

// Merges the job's steps into the folder that the Epilog reads, which appears all at once.
Result<> close_job(const CloseJob& request, const StillQueued& still_queued = {},
                   RecordText text_of_record = without_advice);

// If not, and the folder cannot be written, the job's steps have logged that already.
bool a_step_was_saved(const CloseJob& request);

}  // namespace highwater
