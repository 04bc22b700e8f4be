// Root taking on a user's rights for a while.
#pragma once

#include <sys/types.h>

#include <vector>

#include "common/base/result.hpp"

namespace highwater {

// Only the effective ids change, so the user can neither signal nor trace this process. They change
// for all its threads.
class ActingAs {
public:
    ActingAs(uid_t uid, gid_t gid);
    ActingAs(const ActingAs&) = delete;
    ActingAs& operator=(const ActingAs&) = delete;
    ~ActingAs();

    // The error's code is EPERM if this process is neither root nor that user.
    [[nodiscard]] const Result<>& result() const { return result_; }

private:
    bool changed_ = false;
    gid_t own_gid_;
    std::vector<gid_t> own_groups_;
    Result<> result_;
};

}  // namespace highwater
