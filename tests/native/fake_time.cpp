// Takes the place of the C library's calls by which the plugins read the clock and wait.

#include "tests/native/fake_time.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <thread>

#include "common/sampler/protocol.hpp"
#include "tests/native/fake_slurm.hpp"

using fake::real;
using fake::world;
using namespace highwater;

namespace {

using Nanoseconds = std::chrono::nanoseconds;

// In nanoseconds. These two are read before the sanitizers are set up, so only through builtins.
std::int64_t clock_offset = 0;
std::int64_t simulated_clock = 0;  // 0 while the clock runs by itself

std::atomic<Clock::time_point> sampler_may_run_until{};
std::atomic<Clock::time_point> sampler_idle_at{};
std::atomic<bool> sampler_stuck = false;
std::atomic<bool> sampler_hangs = false;
thread_local bool awaits_scan = false;

bool on_slurms_thread() { return gettid() == getpid(); }
bool time_is_simulated() { return std::atomic_ref{simulated_clock} != 0; }

void move_clock_to(Clock::time_point time) {
    std::atomic_ref{simulated_clock} = Nanoseconds(time.time_since_epoch()).count();
}

int real_poll(std::span<pollfd> watched, int timeout) {
    static auto* const next = real<int(pollfd*, nfds_t, int)>("poll");
    return next(watched.data(), watched.size(), timeout);
}

// The sampler also sends on a netlink socket, to ask for taskstats.
bool leads_to_helper(int socket) {
    int domain = 0;
    socklen_t size = sizeof domain;
    return getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX;
}

void wait_until_requests_are_read(std::span<pollfd> watched) {
    for (const pollfd& each : watched) {
        int unread = 0;
        while (ioctl(each.fd, SIOCOUTQ, &unread) == 0 && unread > 0) {
            std::this_thread::sleep_for(1ms);
        }
    }
}

int poll_in_simulated_time(std::span<pollfd> watched, int timeout) {
    const auto now = Clock::now();
    auto end = now + (timeout < 0 ? 24h : Milliseconds(timeout));
    wait_until_requests_are_read(watched);
    if (const int ready = real_poll(watched, 0); ready != 0 || timeout == 0) return ready;
    if (!on_slurms_thread()) {
        end = std::min(end, sampler_may_run_until.load());
        if (end <= now) {
            sampler_idle_at = now;
            return real_poll(watched, 1);
        }
    }
    move_clock_to(end);
    return 0;
}

// Time does not skip while the helper works, or it would be taken for stuck.
int poll_skipping_long_sleeps(std::span<pollfd> watched, int timeout) {
    if (timeout < 1000) return real_poll(watched, timeout);
    if (Clock::now() >= world().skip_until.load()) return real_poll(watched, 100);
    const int ready = real_poll(watched, std::exchange(awaits_scan, false) ? 2000 : 0);
    if (ready == 0) std::atomic_ref{clock_offset} += Nanoseconds(Milliseconds(timeout)).count();
    return ready;
}

}  // namespace

// Each has a name of its own in C++, because the library's headers declare these in many ways.
int fake_clock_gettime(clockid_t clock, timespec* time) asm("clock_gettime");
ssize_t fake_send(int socket, const char* data, std::size_t size, int flags) asm("send");
int fake_poll(pollfd* watched, nfds_t count, int timeout) asm("poll");
int fake_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                   const timespec* deadline) asm("pthread_cond_clockwait");

// The sanitizers call this before anything else is set up.
__attribute__((no_sanitize("address", "thread", "undefined"))) int fake_clock_gettime(
    clockid_t clock, timespec* time) {
    const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
    if (clock != CLOCK_MONOTONIC) return status;

    constexpr std::int64_t second = 1'000'000'000;
    std::int64_t now = __atomic_load_n(&simulated_clock, __ATOMIC_SEQ_CST);
    if (now == 0) {
        now = time->tv_sec * second + time->tv_nsec +
              __atomic_load_n(&clock_offset, __ATOMIC_SEQ_CST);
    }
    *time = {now / second, now % second};
    return status;
}

ssize_t fake_send(int socket, const char* data, std::size_t size, int flags) {
    constexpr std::size_t kind_at = sizeof(std::size_t);
    if (leads_to_helper(socket) && size > kind_at &&
        data[kind_at] == static_cast<char>(MessageKind::scan)) {
        awaits_scan = true;
        ++world().scans_requested;
    }
    return sendto(socket, data, size, flags, nullptr, 0);
}

int fake_poll(pollfd* watched, nfds_t count, int timeout) {
    const int ready = time_is_simulated() ? poll_in_simulated_time({watched, count}, timeout)
                                          : poll_skipping_long_sleeps({watched, count}, timeout);
    fake::hang_if_stuck();
    return ready;
}

// If the real clock passes the deadline first, the caller finds that ours has not, and waits again.
int fake_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                   const timespec* deadline) {
    static auto* const next = real<decltype(fake_clockwait)>("pthread_cond_clockwait");
    if (!time_is_simulated() || !sampler_stuck) return next(condition, mutex, clock, deadline);
    const Clock::time_point end(std::chrono::seconds(deadline->tv_sec) +
                                Nanoseconds(deadline->tv_nsec));
    move_clock_to(std::max(Clock::now(), end));
    return ETIMEDOUT;
}

namespace fake {

SimulatedTime::SimulatedTime() { move_clock_to(Clock::now()); }

// The clock goes on from where the simulation has left it, if that is ahead.
SimulatedTime::~SimulatedTime() {
    const auto simulated = Clock::now();
    std::atomic_ref{simulated_clock} = 0;
    std::atomic_ref{clock_offset} += std::max<Nanoseconds>(simulated - Clock::now(), 0s).count();
}

void skip(Milliseconds time) { move_clock_to(Clock::now() + time); }

Milliseconds time_taken_by(const std::function<void()>& call) {
    const auto start = Clock::now();
    call();
    return std::chrono::ceil<Milliseconds>(Clock::now() - start);
}

Milliseconds time_until(const std::function<bool()>& happened) {
    Milliseconds passed{};
    for (; !happened() && passed < 1h; passed += 100ms) {
        const auto end = Clock::now() + 100ms;
        sampler_may_run_until = end;
        while (sampler_idle_at.load() < end) std::this_thread::sleep_for(1ms);
    }
    return passed;
}

StuckSampler::StuckSampler() { sampler_stuck = true; }

StuckSampler::~StuckSampler() {
    sampler_stuck = false;
    while (sampler_hangs) std::this_thread::sleep_for(1ms);
}

void StuckSampler::wait_until_it_hangs() {
    while (!sampler_hangs) std::this_thread::sleep_for(1ms);
}

void hang_if_stuck() {
    if (!sampler_stuck || on_slurms_thread()) return;
    sampler_hangs = true;
    while (sampler_stuck) std::this_thread::sleep_for(1ms);
    sampler_hangs = false;
}

}  // namespace fake
