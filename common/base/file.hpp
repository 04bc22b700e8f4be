// Descriptors and whole files. Every descriptor is opened close-on-exec.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater {

class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    [[nodiscard]] int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

private:
    int number_ = -1;
};

Result<Descriptor> open_file(const std::string& path, int flags = O_RDONLY, mode_t mode = 0);

// Opens `name` inside `folder`, and refuses it if it is a symbolic link.
Result<Descriptor> open_inside(const Descriptor& folder, const std::string& name,
                               int flags = O_RDONLY, mode_t mode = 0);

// Reads to the end. A file longer than `most` is refused. `name` serves error messages.
Result<std::string> read_all(const Descriptor& file, std::string_view name, Bytes most = mib(64));
Result<std::string> read_file(const std::string& path, Bytes most = mib(64));

Result<> write_all(int descriptor, std::string_view text, std::string_view name);

bool exists(const std::string& path);
WallTime modified_at(const struct stat& status);

// The names in a folder, sorted, without "." and "..".
Result<std::vector<std::string>> list_folder(const Descriptor& folder);
Result<std::vector<std::string>> list_folder(const std::string& path);

// For files and folders that can vanish at any time: what cannot be read is empty.
std::string text_of(const std::string& path);
std::vector<std::string> names_in(const Descriptor& folder);
std::vector<std::string> names_in(const std::string& path);

}  // namespace highwater
