// What slurmstepd asks of a helper, and what it is told.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/model/scan.hpp"
#include "common/record/record.hpp"
#include "common/sampler/wire.hpp"
#include "common/settings.hpp"
#include "common/store/requests.hpp"

namespace highwater {

// The descriptors that a helper starts with.
constexpr int helper_socket = 3;
constexpr int helper_lifeline = 4;  // when its other end closes, the kernel kills the helper
constexpr int helper_progress = 5;  // a file that holds one ScanProgress, or the GpuFigures

// Tells a slow scan from a stuck one, and which process it is stuck on.
struct ScanProgress {
    pid_t reading = 0;
    std::uint32_t count = 0;

    bool operator==(const ScanProgress&) const = default;
};

enum class MessageKind : char {
    scan,
    scanned,
    save_step,
    close_job,
    write_for_user,
    ready,
    written,
    watch_gpus,
    gpu_figures
};

struct ScanTarget {
    std::uint32_t task = 0;  // an index that the reply repeats
    std::string cgroup;      // a folder whose processes count; if empty, the root's descendants do
    pid_t root = 0;

    static auto fields(auto& self) { return std::tie(self.task, self.cgroup, self.root); }
};

// A process that several targets cover counts for the first.
struct ScanRequest {
    static constexpr auto kind = MessageKind::scan;
    std::vector<ScanTarget> targets;
    std::vector<pid_t> avoid;  // these have hung a helper
    bool pss = false;
    bool numa = false;
    bool marks = false;
    bool lazily_freed = false;  // the step has enough MADV_FREE memory to matter to its need

    static auto fields(auto& self) {
        return std::tie(self.targets, self.avoid, self.pss, self.numa, self.marks,
                        self.lazily_freed);
    }
};

template <>
inline constexpr auto wire::kind_of<ScanReply> = MessageKind::scanned;

// The store's requests know nothing of how they travel.
template <>
inline constexpr auto wire::kind_of<SaveStep> = MessageKind::save_step;
template <>
inline constexpr auto wire::kind_of<CloseJob> = MessageKind::close_job;
template <>
inline constexpr auto wire::kind_of<WriteForUser> = MessageKind::write_for_user;

// A writer's first message. It is repeated while the writer waits behind others that are not stuck.
// It also asks the watcher of the GPUs for a sample now, and is its answer.
struct Ready {
    static constexpr auto kind = MessageKind::ready;
};

struct Written {
    static constexpr auto kind = MessageKind::written;
    std::string error;  // empty if all went well
    std::string record;

    static auto fields(auto& self) { return std::tie(self.error, self.record); }
};

}  // namespace highwater
