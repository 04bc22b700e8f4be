// Writes to the job's stdout and stderr from a thread of our own, since they can block: on a pipe
// that nobody reads, or a file system that hangs.
#pragma once

#include <memory>
#include <string>

#include "common/base/worker.hpp"

namespace highwater {

class JobOutput {
public:
    // `stream` is the descriptor of the first task that write_stream() will write to, if any.
    // Construct this before the tasks are forked.
    JobOutput(std::optional<int> stream, Log log);

    // Returns at once. Slurm's own logging would hold its lock while the write blocks.
    void say(std::string line);

    // Waits a second at most for what has been said.
    void flush();

    // For the first task, before its exec. slurmstepd shares only that task's stderr.
    void hand_over_stream() const;

    // Writes and lets go of the stream, which srun waits for. Waits two seconds at most.
    Result<> write_stream(std::string text);

private:
    std::optional<int> stream_;
    Descriptor sender_;
    std::shared_ptr<Descriptor> receiver_ = std::make_shared<Descriptor>();
    Log log_;
    Worker worker_;
};

}  // namespace highwater
