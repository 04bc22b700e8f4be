// Rows of sacct for tests to start from.
#pragma once

#include <fmt/core.h>

#include "common/slurm/sacct_run.hpp"

namespace rows {

using namespace highwater;

struct Shape {
    std::uint32_t nodes = 1;
    std::uint32_t tasks = 1;
    std::chrono::seconds from = 0s;
    std::chrono::seconds to = 10s;
};

inline void allocate(SacctRow& row, const Shape& shape) {
    row.state = "COMPLETED";
    row.started = WallTime(shape.from);
    row.ended = WallTime(shape.to);
    row.node_list = fmt::format("n[1-{}]", shape.nodes);
    row.nodes = shape.nodes;
    row.cpus = shape.tasks;
    row.memory = gib(4) * shape.nodes;
}

// As a stock plugin gathers it: the largest task's peak, and the sum of all.
inline SacctStep stock_step(Bytes largest, Bytes all, Shape shape = {}) {
    SacctStep made;
    allocate(made, shape);
    made.id = "0";
    made.tasks = shape.tasks;
    made.ending = Ending::completed;
    made.figures.task = largest;
    made.figures.all_tasks = all;
    return made;
}

// As Highwater 1.0.0 gathered it, without its own TRES.
inline SacctStep step(Bytes largest, Bytes all, Shape shape = {}) {
    SacctStep made = stock_step(largest, all, shape);
    made.figures.charged = largest;
    return made;
}

// An hour long, with 4G a node.
inline SacctJob job_of(std::vector<SacctStep> steps, std::uint32_t nodes = 1) {
    SacctJob job;
    allocate(job, {nodes, nodes, 0s, 1h});
    job.facts.id = 7;
    job.facts.name = "solver";
    job.elapsed = 1h;
    job.steps = std::move(steps);
    return job;
}

// One task, for the whole hour.
inline SacctJob measured(std::uint64_t need_mib, std::uint64_t request_mib,
                         const char* state = "COMPLETED") {
    SacctJob job = job_of({step(mib(need_mib), mib(need_mib), {.to = 1h})});
    SacctStep& only = job.steps[0];
    only.figures.node = mib(need_mib);
    job.memory = only.memory = mib(request_mib);
    job.state = only.state = state;
    return job;
}

inline SacctJob stock(std::uint64_t seen_mib, std::uint64_t request_mib,
                      const char* state = "COMPLETED") {
    SacctJob job = measured(seen_mib, request_mib, state);
    job.steps[0].figures.node = job.steps[0].figures.charged = std::nullopt;
    return job;
}

}  // namespace rows
