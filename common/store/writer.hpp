// Writes records into the state folder.
#pragma once

#include "common/base/file.hpp"
#include "common/store/requests.hpp"

namespace highwater {

// The state folder, with other writers kept out for as long as this lives.
struct LockedState {
    Descriptor root;
    Descriptor lock;
    Descriptor live;
    Descriptor jobs;

    static Result<LockedState> open(const std::string& dir);
};

// Returns the record of the whole job so far, if the request asks for it.
Result<std::string> save_step(const SaveStep& request);

// Merges the job's steps into the folder that the Epilog reads, which appears all at once.
Result<> close_job(const CloseJob& request);

}  // namespace highwater
