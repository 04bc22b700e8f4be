// Which jobs had their nodes to themselves, so that no other job could have used what they left.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/result.hpp"
#include "common/slurm/sacct_rows.hpp"

namespace highwater {

// Accounting has no field for that before Slurm 26.05, so a job is set against its nodes' present
// sizes. sinfo is asked for those once for each cluster.
class WholeNodes {
public:
    explicit WholeNodes(bool other_clusters) : other_clusters_(other_clusters) {}

    // Whether it had all their CPUs or all their memory, or its command line asked for that.
    bool were_held_by(const SacctJob& job);

    // Set if sinfo failed, which leaves only the command lines to go by.
    [[nodiscard]] const std::optional<Error>& error() const { return error_; }

private:
    struct Size {
        std::uint64_t cpus = 0;
        Bytes memory;
    };
    using Sizes = std::map<std::string, Size>;  // by node

    const Sizes& sizes_in(const std::string& cluster);

    bool other_clusters_;
    std::map<std::string, Sizes> clusters_;
    std::optional<Error> error_;
};

}  // namespace highwater
