// Preloaded into slurmd, this hides cgroup v2's memory.peak, which Linux lacks before 5.19.

#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>
#include <string_view>

namespace {

int open_unless_hidden(const char* real, const char* path, int flags, mode_t mode) {
    const std::string_view name = path;
    if (name.starts_with("/sys/fs/cgroup/") && name.ends_with(".peak")) {
        errno = ENOENT;
        return -1;
    }
    return reinterpret_cast<int (*)(const char*, int, ...)>(dlsym(RTLD_NEXT, real))(path, flags,
                                                                                    mode);
}

}  // namespace

// The mode arrives in the same register whether or not the function is variadic.
extern "C" int open(const char* path, int flags, mode_t mode) {
    return open_unless_hidden("open", path, flags, mode);
}

extern "C" int open64(const char* path, int flags, mode_t mode) {
    return open_unless_hidden("open64", path, flags, mode);
}
