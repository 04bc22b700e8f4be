#include "common/kernel/control_file.hpp"

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// New descriptors get the lowest free number, so the number tells how many are in use.
bool can_spare(const Descriptor& file) {
    static const rlim_t most = [] {
        rlimit limit{};
        return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 2 : 0;
    }();
    return static_cast<rlim_t>(file.get()) < most;
}

// A saved copy of a cgroup must not be written to.
bool is_on_cgroup_v2(const Descriptor& file) {
    struct statfs system {};
    return fstatfs(file.get(), &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

// A read that leaves room for another line in its page has reached the end, which spares the
// extra call that would say so.
Result<std::string> read_whole(const Descriptor& file, const std::string& path) {
    constexpr ssize_t nearly_a_page = 4096 - 128;
    std::string text;
    std::array<char, 8192> block{};
    while (true) {
        const auto offset = static_cast<off_t>(text.size());
        const ssize_t length = pread(file.get(), block.data(), block.size(), offset);
        if (length < 0) return fail_call("read", path);
        text.append(block.data(), static_cast<std::size_t>(length));
        if (length < nearly_a_page) return text;
    }
}

}  // namespace

Result<std::string> ControlFile::read() {
    if (held_) return read_whole(held_, path_);
    if (missing_) return fail_call("open", path_, ENOENT);

    auto file = open_file(path_);
    if (!file) {
        missing_ = file.error().code == ENOENT;
        return fail(file.error());
    }
    auto text = read_whole(*file, path_);
    if (can_spare(*file)) held_ = std::move(*file);
    return text;
}

Result<Bytes> ControlFile::read_bytes() {
    return read().and_then([&](const std::string& text) -> Result<Bytes> {
        if (const auto count = parse_number(text)) return Bytes{*count};
        return fail(path_ + " does not hold a number");
    });
}

bool ControlFile::restart_peak() {
    if (cannot_restart_) return false;
    if (!held_) {
        auto file = open_file(path_, O_RDWR);
        if (file && can_spare(*file) && is_on_cgroup_v2(*file)) held_ = std::move(*file);
    }
    cannot_restart_ = !held_ || write(held_.get(), "\n", 1) != 1;
    if (cannot_restart_) held_ = {};
    return !cannot_restart_;
}

}  // namespace highwater
