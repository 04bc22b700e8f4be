// Real processes with known habits, sampled from outside as `highwater leak` samples them.
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "cli/leak/process.hpp"
#include "cli/leak/report.hpp"
#include "plugins/spank/heapwatch.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;
using namespace highwater::leak;

// These daemons misuse glibc's heap on purpose, which the sanitizers replace.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(*-no-malloc, clang-analyzer-unix.Malloc)
namespace {

constexpr int jobs_in_all = 4000;
constexpr int jobs_between_samples = 100;

void* volatile escaped = nullptr;  // keeps the compiler from removing an allocation

void* touched(std::size_t size) {
    escaped = std::memset(std::malloc(size), 1, size);
    return escaped;
}

// The daemon stops itself after each batch of jobs, so no outcome depends on timing.
Diagnosis observe(void (*job)(int number), bool with_heapwatch) {
    const pid_t daemon = fork();
    if (daemon == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        // Use up the free space that earlier tests left in the heap.
        for (int count = 0; count < 100'000 && mallinfo2().fordblks > 200'000; ++count)
            touched(1000);
        const Descriptor gauge = with_heapwatch ? open_heap_gauge().value() : Descriptor();
        for (int number = 0;; ++number) {
            if (number % jobs_between_samples == 0) {
                update_heap_gauge(gauge);
                kill(getpid(), SIGSTOP);
            }
            job(number);
        }
    }
    std::vector<Sample> samples;
    for (int jobs = 0; jobs <= jobs_in_all; jobs += jobs_between_samples) {
        waitpid(daemon, nullptr, WUNTRACED);
        samples.push_back(sample_process(cli::ProcessTable(), daemon).value());
        samples.back().jobs = jobs;
        kill(daemon, jobs < jobs_in_all ? SIGCONT : SIGKILL);
    }
    waitpid(daemon, nullptr, 0);
    return diagnose(samples, {}).value();
}

// Each buffer is shrunk to a stub that lives on, and is larger than any hole left that way.
void fragment(int number) {
    if (number % 10 != 0) return;
    static void* previous = nullptr;
    void* const buffer = touched(70'000 + 10 * static_cast<std::size_t>(number));
    escaped = std::realloc(std::exchange(previous, buffer), 24);
}

}  // namespace

TEST_CASE("a process that leaks 2 KiB a job is caught, with its rate") {
    const bool with_heapwatch = GENERATE(false, true);
    const Diagnosis found = observe([](int) { touched(2040); }, with_heapwatch);
    CHECK(found.verdict == Verdict::leaking);
    CHECK(found.cause == (with_heapwatch ? Cause::allocations : Cause::memory));
    CHECK(std::abs(found.deciding().trend.rate.value_or(Rate{}).estimate - 2048) < 200);
}

TEST_CASE("a process that caches up to a bound is steady") {
    const Diagnosis found = observe(
        [](int number) {
            static std::array<void*, 1200> cache{};
            void*& slot = cache.at(static_cast<std::size_t>(number) % cache.size());
            std::free(slot);
            slot = touched(8000);
        },
        false);
    CHECK(found.verdict == Verdict::steady);
    CHECK(found.memory().points.back().y - found.memory().points.front().y > 8e6);
}

TEST_CASE("a process that fragments seems to leak, until heapwatch shows the bytes in use") {
    CHECK(observe(fragment, false).verdict == Verdict::leaking);
    const Diagnosis found = observe(fragment, true);
    CHECK(found.verdict == Verdict::steady);
    CHECK(found.cause == Cause::fragmentation);
    CHECK(mentions(cure_for(found), "MALLOC_MMAP_THRESHOLD_=65536"));
}

TEST_CASE("the cure for fragmentation works") {
    const Diagnosis found = observe(
        [](int number) {
            if (number == 0) mallopt(M_MMAP_THRESHOLD, 65536);
            fragment(number);
        },
        false);
    CHECK(found.memory().points.back().y - found.memory().points.front().y < 4e6);  // of 36 MB
}

TEST_CASE("a process that only gains arenas does not leak") {
    const Diagnosis found = observe(
        [](int number) {
            if (number == 0) mallopt(M_ARENA_MAX, 64);
            if (number % 300 != 0) return;
            std::promise<void> has_arena;
            auto done = has_arena.get_future();
            std::thread([promise = std::move(has_arena)]() mutable {
                std::free(touched(100'000));
                promise.set_value();
                for (;;) pause();
            }).detach();
            done.wait();
        },
        false);
    CHECK(found.verdict != Verdict::leaking);
    CHECK(found.cause == Cause::arenas);
    CHECK(mentions(cure_for(found), "MALLOC_ARENA_MAX"));
    CHECK(found.find(&Sample::arenas)->points.back().y >= 13);
}

TEST_CASE("a process that leaks descriptors is caught") {
    const Diagnosis found = observe(
        [](int number) {
            if (number % 20 == 0) fcntl(STDERR_FILENO, F_DUPFD, 0);
        },
        false);
    CHECK(found.verdict == Verdict::leaking);
    CHECK(found.cause == Cause::descriptors);
}
// NOLINTEND(*-no-malloc, clang-analyzer-unix.Malloc)
#endif
