#include "common/base/file.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

namespace highwater {

Descriptor::~Descriptor() {
    if (number_ >= 0) close(number_);
}

Result<Descriptor> open_file(const std::string& path, int flags, mode_t mode) {
    Descriptor file(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
    if (!file) return fail_call("open", path);
    return file;
}

Result<Descriptor> open_inside(const Descriptor& folder, const std::string& name, int flags,
                               mode_t mode) {
    Descriptor file(openat(folder.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, mode));
    if (!file) return fail_call("open", name);
    return file;
}

Result<std::string> read_all(const Descriptor& file, std::string_view name, Bytes most) {
    std::string text;
    std::array<char, 8192> block{};
    while (text.size() <= most.count) {
        const ssize_t length = read(file.get(), block.data(), block.size());
        if (length == 0) return text;
        if (length > 0) {
            text.append(block.data(), static_cast<std::size_t>(length));
        } else if (errno != EINTR) {
            return fail_call("read", name);
        }
    }
    return fail_call("read", name, EFBIG);
}

Result<std::string> read_file(const std::string& path, Bytes most) {
    return open_file(path).and_then(
        [&](const Descriptor& file) { return read_all(file, path, most); });
}

Result<> write_all(int descriptor, std::string_view text, std::string_view name) {
    while (!text.empty()) {
        const ssize_t length = write(descriptor, text.data(), text.size());
        if (length >= 0) {
            text.remove_prefix(static_cast<std::size_t>(length));
        } else if (errno != EINTR) {
            return fail_call("write", name);
        }
    }
    return {};
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

WallTime modified_at(const struct stat& status) {
    return WallTime(std::chrono::seconds(status.st_mtim.tv_sec) +
                    Milliseconds(status.st_mtim.tv_nsec / 1'000'000));
}

Result<std::vector<std::string>> list_folder(const Descriptor& folder) {
    // The stream takes over a descriptor and its position, so it gets one of its own.
    const int own = openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (own < 0) return fail_call("list", "the folder");
    const auto close_stream = [](DIR* stream) { closedir(stream); };
    const std::unique_ptr<DIR, decltype(close_stream)> stream(fdopendir(own));
    if (!stream) {
        close(own);
        return fail_call("list", "the folder", ENOMEM);
    }

    std::vector<std::string> names;
    while (const dirent* entry = readdir(stream.get())) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    std::ranges::sort(names);
    return names;
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
    return open_file(path, O_RDONLY | O_DIRECTORY).and_then([](const Descriptor& folder) {
        return list_folder(folder);
    });
}

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

std::vector<std::string> names_in(const Descriptor& folder) {
    return list_folder(folder).value_or(std::vector<std::string>{});
}

std::vector<std::string> names_in(const std::string& path) {
    return list_folder(path).value_or(std::vector<std::string>{});
}

}  // namespace highwater
