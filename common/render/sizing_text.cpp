#include "common/render/sizing_text.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {

std::string sizing_text(const Sizing& sizing, const MemoryOption& request) {
    if (sizing.too_small && sizing.option == request) {
        return fmt::format("{} stands, and may be too little: an earlier run called for {} a node",
                           option_text(request), size_text(sizing.largest));
    }
    if (sizing.runs == 0 && sizing.option == request) {
        return fmt::format("{} stands, as no run of this name and shape has completed yet",
                           option_text(request));
    }
    std::string evidence = fmt::format("{} that would have fitted in {}",
                                       counted(sizing.runs, "run"), size_text(sizing.largest));
    if (sizing.failed_with) {
        evidence +=
            fmt::format(" and one that failed with {}", mem_option_text(*sizing.failed_with));
    }
    if (sizing.option == request) {
        return fmt::format("{} stands, as a safe size would save too little, going by {}",
                           option_text(request), evidence);
    }
    return fmt::format("{} in place of {}, from {}", option_text(sizing.option),
                       mem_option_text(request.size), evidence);
}

}  // namespace highwater
