#include "plugins/spank/signal_processes.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/base/file.hpp"

// RHEL 8's kernel has these calls, but a C library of its age does not know their numbers.
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

namespace highwater {

void signal_processes(const std::function<std::vector<pid_t>()>& list, int signal) {
    constexpr std::size_t most_descriptors = 256;
    const std::vector<pid_t> listed = list();
    for (std::size_t next = 0; next < listed.size();) {
        std::vector<std::pair<pid_t, Descriptor>> pinned;
        for (; next < listed.size() && pinned.size() < most_descriptors; ++next) {
            if (listed[next] <= 0) continue;
            Descriptor pidfd(static_cast<int>(syscall(SYS_pidfd_open, listed[next], 0)));
            if (pidfd || errno != ESRCH) pinned.emplace_back(listed[next], std::move(pidfd));
        }
        std::vector<pid_t> still_listed = list();
        std::ranges::sort(still_listed);
        for (const auto& [pid, pidfd] : pinned) {
            if (!std::ranges::binary_search(still_listed, pid)) continue;
            if (pidfd) {
                syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0);
            } else {
                kill(pid, signal);
            }
        }
    }
}

}  // namespace highwater
