#include "common/store/trusted_path.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace highwater {

Result<std::optional<std::string>> first_untrusted_part(const std::string& path,
                                                        const PathRule& rule) {
    const auto has_trusted_owner = [&](const struct stat& status) {
        return status.st_uid == 0 || std::ranges::count(rule.owners, status.st_uid) > 0;
    };
    const auto names = split(path, '/');
    std::string part;
    for (const auto& name : names) {
        part.append("/").append(name);
        struct stat status {};
        if (rule.create && lstat(part.c_str(), &status) != 0 && mkdir(part.c_str(), 0755) != 0 &&
            errno != EEXIST) {
            return fail_call("create", part);
        }

        // A symbolic link and the folder that it leads to must both pass.
        if (lstat(part.c_str(), &status) != 0) return fail_call("open", part);
        if (!has_trusted_owner(status)) return part;
        if (stat(part.c_str(), &status) != 0) return fail_call("open", part);

        const bool writable = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
        const bool may_be_writable =
            (status.st_mode & S_ISVTX) != 0 && (rule.shared || &name != &names.back());
        if (!has_trusted_owner(status) || (writable && !may_be_writable)) return part;
    }
    return std::optional<std::string>();
}

}  // namespace highwater
