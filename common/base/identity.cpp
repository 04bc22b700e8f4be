#include "common/base/identity.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace highwater {
namespace {

// Sets the groups and the effective ids. The user id goes last, since the others need root.
Result<> set_effective_ids(const Identity& user) {
    if (setgroups(user.groups.size(), user.groups.data()) != 0 || setegid(user.gid) != 0 ||
        seteuid(user.uid) != 0) {
        return fail_call("act as", "user " + std::to_string(user.uid), EPERM);
    }
    return {};
}

}  // namespace

Identity identity_with_groups(uid_t uid, gid_t gid) {
    Identity user{uid, gid};
    const passwd* const entry = getpwuid(uid);
    if (entry == nullptr) return user;
    int count = static_cast<int>(sysconf(_SC_NGROUPS_MAX));
    user.groups.resize(static_cast<std::size_t>(count));
    getgrouplist(entry->pw_name, gid, user.groups.data(), &count);
    user.groups.resize(std::min(user.groups.size(), static_cast<std::size_t>(count)));
    return user;
}

// The kernel refuses ptrace where the real group differs from the tracer's.
Result<> become_user(const Identity& user) {
    constexpr gid_t nogroup = 65534;
    if (geteuid() == user.uid) return {};
    if (setresgid(nogroup, user.gid, user.gid) != 0 || !set_effective_ids(user) ||
        setresuid(user.uid, user.uid, user.uid) != 0) {
        return fail_call("become", "user " + std::to_string(user.uid), EPERM);
    }
    return {};
}

ActingAs::ActingAs(uid_t uid, gid_t gid) {
    if (geteuid() == uid) return;
    if (geteuid() == 0) {
        std::vector<gid_t> groups(static_cast<std::size_t>(std::max(0, getgroups(0, nullptr))));
        if (getgroups(static_cast<int>(groups.size()), groups.data()) < 0) groups.clear();
        root_ = Identity{0, getegid(), std::move(groups)};
    }
    result_ = set_effective_ids({uid, gid});
}

// Going on under the wrong ids would put one user's records in another's hands.
ActingAs::~ActingAs() {
    if (!root_) return;
    const bool restored = seteuid(0) == 0 && set_effective_ids(*root_);
    if (result_ && !restored) std::abort();
}

}  // namespace highwater
