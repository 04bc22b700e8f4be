// Giving up root to act as a user, either for a while or for good.
#pragma once

#include <sys/types.h>

#include <tuple>
#include <vector>

#include "common/base/result.hpp"

namespace highwater {

struct Identity {
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups = {};

    static auto fields(auto& self) { return std::tie(self.uid, self.gid, self.groups); }
};

// Adds the supplementary groups that the user database lists. That can wait for LDAP.
Identity identity_with_groups(uid_t uid, gid_t gid);

// Gives up root for good, and does nothing if this process is that user already. The user cannot
// attach a debugger to it or to what it starts, which on a node would be a way out of the job.
Result<> become_user(const Identity& user);

// Only the effective ids change, so the user can neither signal nor trace this process. They change
// for all its threads, and it has no supplementary groups meanwhile.
class ActingAs {
public:
    ActingAs(uid_t uid, gid_t gid);
    ActingAs(const ActingAs&) = delete;
    ActingAs& operator=(const ActingAs&) = delete;
    ~ActingAs();

    // The error's code is EPERM if this process is neither root nor that user.
    [[nodiscard]] const Result<>& result() const { return result_; }

private:
    std::optional<Identity> root_;  // what to go back to
    Result<> result_;
};

}  // namespace highwater
