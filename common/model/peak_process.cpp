#include "common/model/peak_process.hpp"

namespace highwater {

void PeakProcessFinder::add(const ProcessSighting& seen) {
    const bool as_high = best_ && same_level(seen.level, best_->level);
    if (!best_ || (as_high ? seen.process.size > best_->process.size : seen.level > best_->level)) {
        best_ = seen;
    }
}

void PeakProcessFinder::add_probed(const ProcessSighting& seen) {
    // A small tool can end a peak of which a larger, quiet process holds most.
    if (last_scanned_ && last_scanned_->size > seen.process.size) {
        const Bytes both = last_scanned_->size + seen.process.size;
        if (both <= seen.level || same_level(both, seen.level)) {
            return add({*last_scanned_, seen.level});
        }
    }
    add(seen);
}

void PeakProcessFinder::add_scanned(const ProcessSighting& seen) {
    last_scanned_ = seen.process;
    add(seen);
}

std::optional<PeakProcess> PeakProcessFinder::find(
    const std::optional<PeakProcess>& by_marks) const {
    if (!best_) return by_marks;
    const PeakProcess& seen = best_->process;
    if (!by_marks || by_marks->size <= seen.size || same_level(by_marks->size, seen.size)) {
        return seen;
    }

    // An exit record has no arguments, but a scan may have read them.
    PeakProcess marked = *by_marks;
    if (marked.pid == seen.pid && marked.name == seen.name) marked.command = seen.command;
    return marked;
}

}  // namespace highwater
