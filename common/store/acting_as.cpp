#include "common/store/acting_as.hpp"

#include <grp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace highwater {

ActingAs::ActingAs(uid_t uid, gid_t gid) : own_gid_(getegid()) {
    if (geteuid() == uid) return;
    own_groups_.resize(static_cast<std::size_t>(std::max(0, getgroups(0, nullptr))));
    changed_ = geteuid() == 0 &&
               getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()) >= 0 &&
               setgroups(0, nullptr) == 0;
    if (!changed_ || setegid(gid) != 0 || seteuid(uid) != 0) {
        result_ = fail_call("act as", "user " + std::to_string(uid), EPERM);
    }
}

// Going on under the wrong ids would put one user's records in another's hands.
ActingAs::~ActingAs() {
    if (changed_ && (seteuid(0) != 0 || setegid(own_gid_) != 0 ||
                     setgroups(own_groups_.size(), own_groups_.data()) != 0)) {
        std::abort();
    }
}

}  // namespace highwater
