#include "common/store/user_file.hpp"

#include <unistd.h>

#include "common/base/file.hpp"

namespace highwater {

Result<> write_as_user(const WriteForUser& request) {
    if (auto became = become_user(request.user); !became) return became;

    // Opening a FIFO that nobody reads would otherwise wait for ever.
    const auto file = open_file(request.path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0600);
    if (!file) return fail(file.error());
    auto written = write_all(file->get(), request.text, request.path);

    // A network file system reports a full quota only now.
    if (written && fdatasync(file->get()) != 0 && errno != EINVAL && errno != EROFS) {
        return fail_call("write", request.path);
    }
    return written;
}

}  // namespace highwater
