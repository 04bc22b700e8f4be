// What the process that watches a step's GPUs is told, and what it posts.
//
// It posts its figures to a file in memory, where they can be read at any time without waiting for
// it, and also after its driver has hung.
#pragma once

#include "common/base/file.hpp"
#include "common/model/step_gpu_use.hpp"
#include "common/sampler/protocol.hpp"

namespace highwater {

// With no sample for longer than these, a peak may have been missed.
constexpr Milliseconds longest_gpu_silence = 3s;
constexpr Milliseconds longest_gpu_start = 10s;

struct GpuWatch {
    static constexpr auto kind = MessageKind::watch_gpus;
    std::vector<std::uint32_t> given;  // sorted; empty outside Slurm
    std::uint32_t job_id = 0;
    std::string job_cgroup;  // empty where Slurm makes none
    std::string step_cgroup;
    pid_t ancestor = 0;  // of the step's processes
    WallTime began = wall_now();

    static auto fields(auto& self) {
        return std::tie(self.given, self.job_id, self.job_cgroup, self.step_cgroup, self.ancestor,
                        self.began);
    }
};

struct GpuFigures {
    static constexpr auto kind = MessageKind::gpu_figures;
    Clock::time_point read_at;
    bool no_driver = false;
    std::vector<GpuUse> gpus;
    StepGpuUse step;

    static auto fields(auto& self) {
        return std::tie(self.read_at, self.no_driver, self.gpus, self.step);
    }
};

void post_gpu_figures(int file, const GpuFigures& figures);

// Missing before the first post, and if each try met a post half written.
std::optional<GpuFigures> read_gpu_figures(const Descriptor& file);

}  // namespace highwater
