#include "common/render/sizing_text.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {

std::string sizing_text(const Sizing& sizing, const MemoryOption& request) {
    if (sizing.runs < PastRuns::fewest && sizing.option == request) {
        return fmt::format("{} stands, with {} of the {} completed runs that it takes to lower it",
                           option_text(request), sizing.runs, PastRuns::fewest);
    }
    std::string evidence = fmt::format("{} run{} that would have fitted in {}", sizing.runs,
                                       sizing.runs == 1 ? "" : "s", size_text(sizing.largest));
    if (sizing.failed_with) {
        evidence +=
            fmt::format(" and one that failed with {}", mem_option_text(*sizing.failed_with));
    }
    if (sizing.option == request) {
        return fmt::format("{} stands, after {}", option_text(request), evidence);
    }
    return fmt::format("{} in place of {}, from {}", option_text(sizing.option),
                       mem_option_text(request.size), evidence);
}

}  // namespace highwater
