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
#include "common/slurm/past_runs.hpp"

namespace highwater {
namespace {

constexpr Milliseconds slurmdbd_patience = 2s;
constexpr Milliseconds looked_back = 30 * 24h;

// What slurmdbd last answered. A failure is kept too, so that a loop does not repeat it.
struct CachedRuns {
    WallTime saved;
    WallTime expires;
    std::string error;
    std::vector<PastRun> runs;

    static auto fields(auto& self) {
        return std::tie(self.saved, self.expires, self.error, self.runs);
    }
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
    return fmt::format("{}/runs-{}-{}-{}-{}", folder, HIGHWATER_VERSION, getuid(),
                       site.slurm_conf.value("ClusterName").value_or(""), host.data());
}

std::optional<CachedRuns> read_cache(const std::string& path) {
    const std::string bytes = text_of(path);
    std::string_view rest = bytes;
    CachedRuns cached;
    if (!wire::take(rest, cached) || wall_now() < cached.saved || wall_now() > cached.expires) {
        return std::nullopt;
    }
    return cached;
}

// The longer slurmdbd takes, the longer its answer lasts. A user gets a tenth of its time at most.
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
    cached.error = read ? "" : read.error().message;
    cached.runs = past.all();
    cached.saved = wall_now();
    cached.expires = cached.saved + std::max<Milliseconds>(15s, (cached.saved - asked) * 10);

    std::string bytes;
    wire::put(bytes, cached);
    const std::string draft = path + ".draft";
    const auto file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (file && write_all(file->get(), bytes, draft)) std::rename(draft.c_str(), path.c_str());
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
        if (daemon(1, 0) == 0 && !read_cache(path)) fill_cache(path, site);
        _exit(0);
    }
    return wall_now();
}

Result<CachedRuns> earlier_runs(const Site& site) {
    const auto path = cache_path(site);
    if (auto cached = path ? read_cache(*path) : std::nullopt) return std::move(*cached);

    const auto asked = path.and_then([&](auto& file) { return start_filling_cache(file, site); });
    if (!asked) {
        return fail(fmt::format("Highwater {}; set XDG_CACHE_HOME to a folder that you can write",
                                asked.error().message));
    }
    do {
        std::this_thread::sleep_for(20ms);
        if (auto cached = read_cache(*path)) return std::move(*cached);
    } while (wall_now() < *asked + slurmdbd_patience);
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
    return past.size(family, shape, request);
}

}  // namespace highwater
