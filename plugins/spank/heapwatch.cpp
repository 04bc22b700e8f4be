#include "plugins/spank/heapwatch.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <tuple>

#include "common/kernel/heap_gauge.hpp"

namespace highwater {
namespace {

struct Watch {
    Descriptor gauge;
    Descriptor stop;
    Milliseconds period{};
    pthread_t starter{};
    pthread_t thread{};
    pid_t process = 0;  // the one that has the thread
};

// Never destroyed by exit(), which slurmd may call while the thread runs.
Watch* watch = nullptr;

// Whether the fork now under way in this thread is the last step in becoming a daemon.
thread_local bool detaching = false;

void* keep_updating(void* /*unused*/) {
    pollfd stop{watch->stop.get(), POLLIN, 0};
    do {
        update_heap_gauge(watch->gauge);
    } while (poll(&stop, 1, static_cast<int>(watch->period.count())) <= 0);
    return nullptr;
}

// slurmd's signals are for its own threads.
int start_thread() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&watch->thread, nullptr, keep_updating, nullptr);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    watch->process = error == 0 ? getpid() : 0;
    return error;
}

// Through 23.11 at least, slurmd loads its plugins and only then becomes a daemon, by fork, setsid
// and fork, which leaves every other thread behind. It starts slurmstepd in the same way, but
// never from its main thread.
void before_fork() {
    detaching = watch != nullptr && pthread_equal(pthread_self(), watch->starter) != 0 &&
                getpid() != watch->process && getsid(0) == getpid();
}

void in_child() {
    if (detaching) start_thread();
}

}  // namespace

Result<Descriptor> open_heap_gauge() {
    Descriptor gauge(memfd_create(heap_gauge::name, MFD_CLOEXEC));
    if (!gauge) return fail_call("create", "a memory file for heapwatch");
    return gauge;
}

// This allocates nothing, so its thread gets no arena and leaves the figures as they were.
void update_heap_gauge(const Descriptor& gauge) {
#if __GLIBC_PREREQ(2, 33)
    const auto heap = mallinfo2();
    using Count = std::size_t;
#else
    const auto heap = mallinfo();  // good up to 4 GiB
    using Count = unsigned;
#endif
    const auto size = [](auto count) -> std::size_t { return static_cast<Count>(count); };
    std::array<char, 96> text{};
    const auto written = fmt::format_to_n(
        text.data(), text.size(), "{} {:020}\n{} {:020}\n", heap_gauge::in_use,
        size(heap.uordblks) + size(heap.hblkhd), heap_gauge::retained, size(heap.fordblks));
    std::ignore = pwrite(gauge.get(), text.data(), written.size, 0);
}

Result<> start_heapwatch(Milliseconds period) {
    if (watch != nullptr || period <= 0s) return {};
    auto gauge = open_heap_gauge();
    if (!gauge) return fail(gauge.error());
    Descriptor stop(eventfd(0, EFD_CLOEXEC));
    if (!stop) return fail_call("create", "an eventfd for heapwatch");

    static const int unregistered = pthread_atfork(before_fork, nullptr, in_child);
    watch = new Watch{std::move(*gauge), std::move(stop), period, pthread_self()};
    const int error = unregistered != 0 ? unregistered : start_thread();
    if (error == 0) return {};
    stop_heapwatch();
    return fail_call("start", "the thread for heapwatch", error);
}

void stop_heapwatch() {
    if (watch == nullptr) return;
    if (watch->process == getpid()) {
        eventfd_write(watch->stop.get(), 1);
        pthread_join(watch->thread, nullptr);
    }
    delete std::exchange(watch, nullptr);
}

}  // namespace highwater
