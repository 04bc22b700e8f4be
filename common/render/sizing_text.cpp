#include "common/render/sizing_text.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {

std::string sizing_text(const Sizing& sizing, const MemoryOption& request) {
    if (sizing.runs < PastRuns::fewest) {
        return fmt::format("{} stands, with {} of the {} completed runs that it takes to lower it",
                           option_text(request), sizing.runs, PastRuns::fewest);
    }
    const std::string evidence =
        fmt::format("{} runs that would have fitted in {}", sizing.runs, size_text(sizing.largest));
    if (sizing.option == request) {
        return fmt::format("{} stands, after {}", option_text(request), evidence);
    }
    return fmt::format("{} in place of {}, from {}", option_text(sizing.option),
                       mem_option_text(request.size), evidence);
}

}  // namespace highwater
