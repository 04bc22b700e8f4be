// Keeps the state folder within its limits.
#pragma once

#include <string>

#include "common/settings.hpp"

namespace highwater {

// Removes the oldest records until the rest are within the limits. The newest, and any of the last
// ten seconds, stay for their Epilogs to read. Running jobs and the spool count towards the size.
void expire(const std::string& dir, const Retention& keep);

}  // namespace highwater
