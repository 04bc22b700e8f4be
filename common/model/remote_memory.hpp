// The most that a step held on NUMA nodes away from its CPUs.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base/units.hpp"

namespace highwater {

class RemoteMemory {
public:
    // Both lists go by the kernel's node numbers. `local` is empty where it is not known.
    void add(const std::vector<Bytes>& on_node, const std::vector<unsigned>& local = {}) {
        if (!local.empty()) local_ = local;
        if (on_node.size() == 1) peak_ = Bytes{};
        if (local_.empty()) return;

        Bytes remote;
        for (unsigned node = 0; node < on_node.size(); ++node) {
            if (std::ranges::find(local_, node) == local_.end()) remote += on_node[node];
        }
        keep_larger(peak_, {remote});
    }

    [[nodiscard]] bool needs_local_nodes(const std::vector<Bytes>& on_node) const {
        return local_.empty() && on_node.size() > 1;
    }
    [[nodiscard]] std::optional<Bytes> peak() const { return peak_; }

private:
    std::vector<unsigned> local_;
    std::optional<Bytes> peak_;
};

}  // namespace highwater
