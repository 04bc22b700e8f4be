// Finding one user's folder in the history, where any other user can make a name of any kind.
//
// Nothing in the history is trusted for its name. It counts as a user's only if that user owns it,
// nobody else can write to it, and it is no link. The caller is acting as that user.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"

namespace highwater {

// What root becomes under NFS's root_squash.
constexpr uid_t squashed_root = 65534;

// A folder or a plain file in the history, with its path for messages.
struct Owned {
    Descriptor file;
    std::string path;
    uid_t owner = 0;

    // Opens `name` in this folder if it is the owner's. What it creates is private.
    [[nodiscard]] Result<Owned> open(const std::string& name, int flags) const;
    [[nodiscard]] Result<Owned> open_folder(const std::string& name) const;
    [[nodiscard]] Result<Owned> make_folder(const std::string& name) const;
};

// Whether the history is there, and no user can remove or replace it or what others put in it.
// It is never created: on a file system that is not mounted, that would hide the records.
Result<Descriptor> open_trusted_history(const std::string& path);

// The names of the folders that stand in for the owner's usual one. They may not be the owner's.
std::vector<std::string> spare_folders(const Owned& history);

// The usual folder or, if someone has taken that name, a spare one. It is made if need be.
Result<Owned> folder_to_write(const Owned& history);

}  // namespace highwater
