// Checks that no user can swap a folder, or any folder on the way to it, for one of their own.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace highwater {

struct PathRule {
    std::vector<uid_t> owners = {};  // who is trusted besides root
    bool shared = false;             // others may write to the last folder too, if it is sticky
    bool create = false;             // missing folders are made
};

// The first part of the path that someone else owns or can replace, if there is one. In a sticky
// folder such as /tmp, others can add names but not replace those that are there.
Result<std::optional<std::string>> first_untrusted_part(const std::string& path,
                                                        const PathRule& rule);

}  // namespace highwater
