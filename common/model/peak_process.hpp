// Which process was the largest at a cgroup's peak.
#pragma once

#include "common/model/observation.hpp"

namespace highwater {

class PeakProcessFinder {
public:
    // The probe sees a process only as it gives memory back.
    void add_probed(const ProcessSighting& seen);

    // A scan sees only those that are still there.
    void add_scanned(const ProcessSighting& seen);

    // `by_marks` is the process with the highest mark, where marks were the evidence for the peak.
    [[nodiscard]] std::optional<PeakProcess> find(const std::optional<PeakProcess>& by_marks) const;

private:
    void add(const ProcessSighting& seen);

    std::optional<ProcessSighting> best_;
    std::optional<PeakProcess> last_scanned_;
};

}  // namespace highwater
