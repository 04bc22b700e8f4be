// Runs a job again with more memory, if it has failed after a kill on this node.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/advice/retry.hpp"

namespace highwater {

struct EndedJob {
    std::uint32_t id = 0;
    uid_t uid = 0;
    gid_t gid = 0;
    std::string node;
    std::string dir;  // the state folder
    unsigned most_retries = 0;
    RetryPolicy policy;
};

// Reads the job's record as root, and does all the rest as the job's owner. Returns the line that
// it added to the job's output, or nothing if there was nothing to do.
std::string retry(const EndedJob& ended);

}  // namespace highwater
