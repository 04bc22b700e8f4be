#include "common/base/worker.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "common/base/oom_shield.hpp"
#include "common/base/signals.hpp"

namespace highwater {

struct Worker::Shared {
    std::function<Wakeup()> routine;
    Log log;
    Descriptor bell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};

    std::mutex mutex;
    std::condition_variable progress;
    std::vector<std::function<void()>> calls;
    std::uint64_t queued = 0;
    std::uint64_t finished = 0;
    std::uint64_t given_up_on = 0;
    Clock::time_point overdue_since;  // when that call was made
    bool stopping = false;
    bool stopped = false;

    void ring() const { eventfd_write(bell.get(), 1); }

    template <class Work>
    void guarded(Work&& work) noexcept {
        try {
            const std::lock_guard shielded(OomShield::of_this_process());
            work();
        } catch (const std::exception& error) {
            try {
                log(std::string("internal error, please report it: ") + error.what());
            } catch (const std::exception&) {
                return;  // out of memory even for the message
            }
        }
    }

    void sleep(const Wakeup& wakeup) const {
        std::array<pollfd, 2> watched{pollfd{bell.get(), POLLIN, 0}, wakeup.descriptor};
        int timeout = -1;
        if (wakeup.time) {
            const auto left = std::chrono::ceil<Milliseconds>(*wakeup.time - Clock::now());
            timeout = static_cast<int>(std::clamp<Milliseconds>(left, 0ms, 24h).count());
        }
        poll(watched.data(), watched.size(), timeout);
        eventfd_t rings = 0;
        if (watched[0].revents != 0) eventfd_read(bell.get(), &rings);
    }
};

Worker::Worker(const char* name, std::function<Wakeup()> routine, Log log)
    : shared_(std::make_shared<Shared>()) {
    if (!shared_->bell) throw std::system_error(errno, std::generic_category(), "eventfd");
    shared_->routine = std::move(routine);
    shared_->log = std::move(log);

    // slurmstepd expects its signals in threads of its own.
    const SignalsBlocked blocked;
    thread_ = std::thread([shared = shared_, name] {
        pthread_setname_np(pthread_self(), name);
        run(*shared);
    });
}

Worker::~Worker() {
    std::unique_lock lock(shared_->mutex);
    shared_->stopping = true;
    shared_->ring();
    const bool stopped = shared_->progress.wait_for(lock, 1s, [&] { return shared_->stopped; });
    lock.unlock();
    stopped ? thread_.join() : thread_.detach();
}

bool Worker::call(std::function<void()> work, Milliseconds patience) {
    std::unique_lock lock(shared_->mutex);
    shared_->calls.push_back(std::move(work));
    const std::uint64_t ticket = ++shared_->queued;
    const auto since =
        shared_->finished < shared_->given_up_on ? shared_->overdue_since : Clock::now();
    lock.unlock();
    shared_->ring();
    if (patience == 0ms) return false;

    lock.lock();
    const auto done = [&] { return shared_->finished >= ticket; };
    if (shared_->progress.wait_until(lock, since + patience, done)) return true;
    shared_->given_up_on = ticket;
    shared_->overdue_since = since;
    return false;
}

bool Worker::overdue() const {
    const std::lock_guard lock(shared_->mutex);
    return shared_->finished < shared_->given_up_on;
}

void Worker::run(Shared& shared) {
    while (true) {
        bool stopping = false;
        std::vector<std::function<void()>> calls;
        {
            const std::lock_guard lock(shared.mutex);
            calls.swap(shared.calls);
            stopping = shared.stopping;
        }
        for (const auto& work : calls) {
            shared.guarded(work);
            {
                const std::lock_guard lock(shared.mutex);
                ++shared.finished;
            }
            shared.progress.notify_all();
        }
        if (stopping) break;

        Wakeup wakeup{Clock::now() + 1min};  // if the routine throws, it is tried again then
        shared.guarded([&] { wakeup = shared.routine(); });
        shared.sleep(wakeup);
    }
    shared.routine = nullptr;
    const std::lock_guard lock(shared.mutex);
    shared.stopped = true;
    shared.progress.notify_all();
}

}  // namespace highwater
