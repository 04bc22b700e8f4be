#include "cli/shell/paragraph.hpp"

#include "common/base/text.hpp"

namespace highwater::cli {

std::string wrapped(std::string_view text, std::string_view lead, std::size_t width) {
    std::string lines(lead);
    std::size_t used = lead.size();
    for (const std::string_view word : split(text, ' ')) {
        if (used > lead.size()) {
            const bool fits = used + 1 + word.size() <= width;
            lines += fits ? " " : "\n" + std::string(lead.size(), ' ');
            used = fits ? used + 1 : lead.size();
        }
        lines += word;
        used += word.size();
    }
    return lines + "\n";
}

}  // namespace highwater::cli
