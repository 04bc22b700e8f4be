// Writing as root, where no user can redirect it, files that only one user can read.
#pragma once

#include <string>
#include <string_view>

#include "common/base/file.hpp"

namespace highwater {

// Creates what is missing of the path. Refuses it if any part could be swapped by someone else.
Result<Descriptor> open_trusted_folder(const std::string& path);

// Creates the folder if it is missing, for anyone to list.
Result<Descriptor> open_public_folder(const Descriptor& parent, const std::string& name);

// These stay root's, so that `reader` cannot turn them into links for the Epilog to follow.
// An access control list lets `reader` in. On a file system without those, only root can read.
Result<Descriptor> open_private_folder(const Descriptor& parent, const std::string& name,
                                       uid_t reader);
Result<> write_private_file(const Descriptor& folder, const std::string& name,
                            std::string_view text, uid_t reader);

// Removes a folder of plain files.
void remove_folder(const Descriptor& parent, const std::string& name);

// A file for flock(), which no user can open to hold the lock too.
Result<Descriptor> open_lock_file(const Descriptor& folder, const std::string& name);

// Whether the folder has this name, be it a link.
bool has_entry(const Descriptor& folder, const std::string& name);

}  // namespace highwater
