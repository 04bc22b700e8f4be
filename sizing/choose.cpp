#include "sizing/choose.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <thread>

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/sampler/wire.hpp"
#include "common/slurm/ended_runs.hpp"
#include "common/slurm/job_limits.hpp"
#include "common/slurm/past_runs.hpp"

namespace highwater {
namespace {

constexpr Milliseconds slurmdbd_patience = 2s;
constexpr Milliseconds looked_back = 30 * 24h;
constexpr Milliseconds longest_use = 24h;  // of an old answer, while a new one is on its way

// What slurmdbd last answered. A failure is kept too, so that a loop does not repeat it.
struct CachedRuns {
    std::int64_t milliseconds_taken = 0;
    std::string error;
    std::vector<PastRun> runs;
    std::vector<Bytes> qos_minimums;
    Milliseconds age{};  // of its file, when that was read

    static auto fields(auto& self) {
        return std::tie(self.milliseconds_taken, self.error, self.runs, self.qos_minimums);
    }

    [[nodiscard]] Milliseconds took() const { return Milliseconds(milliseconds_taken); }

    // The longer slurmdbd took, the longer its answer lasts. A user gets a tenth of its time at
    // most.
    [[nodiscard]] bool is_fresh() const { return age < std::max<Milliseconds>(15s, took() * 10); }
};

// Each host has its own file, so no lock and no clock has to hold across a network file system.
Result<std::string> cache_path(const Site& site) {
    const std::string folder =
        environment("XDG_CACHE_HOME").value_or(environment("HOME").value_or("") + "/.cache") +
        "/highwater";
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) return fail_call("create", folder, error.value());
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    return fmt::format("{}/sizing-{}-{}-{}-{}", folder, HIGHWATER_VERSION, getuid(),
                       site.slurm_conf.value("ClusterName").value_or(""), host.data());
}

std::optional<CachedRuns> read_cache(const std::string& path) {
    const std::string bytes = text_of(path);
    std::string_view rest = bytes;
    CachedRuns cached;
    struct stat status {};
    if (!wire::take(rest, cached) || stat(path.c_str(), &status) != 0) return std::nullopt;
    cached.age = std::chrono::duration_cast<Milliseconds>(wall_now() - modified_at(status));
    return std::chrono::abs(cached.age) < longest_use ? std::optional(cached) : std::nullopt;
}

std::optional<CachedRuns> read_fresh_cache(const std::string& path) {
    auto cached = read_cache(path);
    if (cached && !cached->is_fresh()) cached.reset();
    return cached;
}

void fill_cache(const std::string& path, const Site& site) {
    const WallTime asked = wall_now();
    const RunSources sources(site);
    const Policy policy = policy_of(site);
    const WallTime end = std::chrono::floor<std::chrono::seconds>(asked) + 1s;
    EndedQuery query{{end - looked_back, end}, {fmt::format("--user={}", getuid())}, {}, 1min};
    query.start_with_whole_period();
    PastRuns past;
    const auto read = for_each_ended_run(query, [&](SacctJob&& job) {
        if (auto run = past_run(job, sources, policy)) past.add(std::move(*run));
    });

    CachedRuns cached;
    const auto minimums = read ? read_qos_minimums() : fail(read.error());
    cached.error = minimums ? "" : minimums.error().message;
    cached.qos_minimums = minimums.value_or(std::vector<Bytes>{});
    cached.runs = past.all();
    cached.milliseconds_taken = (wall_now() - asked) / 1ms;

    std::string bytes;
    wire::put(bytes, cached);
    const std::string draft = path + ".draft";
    const auto file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!file || !write_all(file->get(), bytes, draft)) return;

    // A network file system would give the file the time of its server.
    std::error_code ignored;
    std::filesystem::last_write_time(draft, std::filesystem::file_time_type::clock::now(), ignored);
    std::rename(draft.c_str(), path.c_str());
}

// One process at a time asks slurmdbd. It outlives this one, so that a slow answer still serves
// later submissions. Returns when the question was put, which is the time of the lock's file.
Result<WallTime> start_filling_cache(const std::string& path, const Site& site) {
    const auto lock = open_file(path + ".lock", O_RDWR | O_CREAT, 0600);
    if (!lock) return fail(lock.error());
    if (flock(lock->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        struct stat status {};
        fstat(lock->get(), &status);
        return std::min(wall_now(), modified_at(status));
    }
    futimens(lock->get(), nullptr);
    if (fork() == 0) {
        if (daemon(1, 0) == 0 && !read_fresh_cache(path)) fill_cache(path, site);
        _exit(0);
    }
    return wall_now();
}

Result<CachedRuns> earlier_runs(const Site& site) {
    const auto path = cache_path(site);
    auto old = path ? read_cache(*path) : std::nullopt;
    if (old && old->is_fresh()) return std::move(*old);
    if (old && !old->error.empty()) old.reset();

    const auto asked = path.and_then([&](auto& file) { return start_filling_cache(file, site); });
    if (!asked) {
        return fail(fmt::format("Highwater {}; set XDG_CACHE_HOME to a folder that you can write",
                                asked.error().message));
    }

    // If the last answer came too late, this one is not waited for.
    if (old && old->took() > slurmdbd_patience) return std::move(*old);
    do {
        std::this_thread::sleep_for(20ms);
        if (auto cached = read_fresh_cache(*path)) return std::move(*cached);
    } while (wall_now() < *asked + slurmdbd_patience);
    if (old) return std::move(*old);
    return fail("slurmdbd has not answered within " + duration_text(slurmdbd_patience));
}

}  // namespace

Result<Sizing> choose(std::string_view name, const JobShape& shape, const MemoryOption& request) {
    const std::string family = name_family(name);
    if (family.empty()) return fail("the job's name does not tell what it does; give --job-name");

    const Site site = read_site();
    if (const auto obstacle = lowering_obstacle(site); !obstacle.empty()) return fail(obstacle);
    auto cached = earlier_runs(site);
    if (!cached) return fail(cached.error());
    if (!cached->error.empty()) return fail("Highwater " + cached->error);

    PastRuns past;
    for (PastRun& run : cached->runs) past.add(std::move(run));
    Sizing sizing = past.size(family, shape, request);
    const std::uint32_t units = request.per == Per::cpu ? shape.cpus : shape.nodes;
    keep_larger(sizing.option.size, least_for_each(units, request.size, cached->qos_minimums));
    return sizing;
}

}  // namespace highwater
