#include "common/store/history_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <random>

#include "common/store/layout.hpp"
#include "common/store/trusted_path.hpp"

namespace highwater {
namespace {

bool others_can_write(const struct stat& status) {
    return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

bool belongs_to(const struct stat& status, uid_t owner) {
    return status.st_uid == owner || (owner == 0 && status.st_uid == squashed_root);
}

}  // namespace

// O_NONBLOCK keeps a FIFO or a lease from holding us.
Result<Owned> Owned::open(const std::string& name, int flags) const {
    const std::string inner = layout::path(path, name);
    auto opened = open_inside(file, name, flags | O_NONBLOCK, 0600);
    if (!opened) return fail_call("open", inner, opened.error().code);
    struct stat status {};
    if (fstat(opened->get(), &status) != 0) return fail_call("examine", inner);
    const bool plain = S_ISREG(status.st_mode) || (flags & O_DIRECTORY) != 0;
    if (!plain || !belongs_to(status, owner) || others_can_write(status)) {
        return fail(
            fmt::format("{} is not user {}'s own, or others can write to it", inner, owner));
    }
    return Owned{std::move(*opened), inner, owner};
}

Result<Owned> Owned::open_folder(const std::string& name) const {
    return open(name, O_RDONLY | O_DIRECTORY);
}

// A file system that does not keep owners or modes must not collect a folder for each attempt.
Result<Owned> Owned::make_folder(const std::string& name) const {
    const bool made = mkdirat(file.get(), name.c_str(), 0700) == 0;
    const int cause = errno;
    auto folder = open_folder(name);
    if (folder) return folder;
    if (!made) return fail_call("create", layout::path(path, name), cause);
    unlinkat(file.get(), name.c_str(), AT_REMOVEDIR);
    return folder;
}

Result<Descriptor> open_trusted_history(const std::string& path) {
    const auto untrusted =
        first_untrusted_part(path, {.owners = {squashed_root, getuid()}, .shared = true});
    if (!untrusted) return fail(untrusted.error());
    if (*untrusted) {
        return fail(**untrusted + " must belong to root, and be sticky if others can write to it");
    }
    return open_file(path, O_RDONLY | O_DIRECTORY);
}

std::vector<std::string> spare_folders(const Owned& history) {
    auto names = names_in(history.file);
    const std::string start = layout::spare_user_folder(history.owner, "");
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(start); });
    return names;
}

Result<Owned> folder_to_write(const Owned& history) {
    auto usual = history.make_folder(layout::user_folder(history.owner));
    if (usual || usual.error().code != EEXIST) return usual;
    for (const std::string& name : spare_folders(history)) {
        if (auto spare = history.open_folder(name)) return spare;
    }
    std::random_device random;
    const std::string unforeseeable = fmt::format("{:08x}{:08x}", random(), random());
    return history.make_folder(layout::spare_user_folder(history.owner, unforeseeable));
}

}  // namespace highwater
