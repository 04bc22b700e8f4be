#include "common/render/prometheus.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater {
namespace {

std::string labels_text(const Labels& labels) {
    std::string text;
    for (const auto& [name, value] : labels) {
        text += fmt::format("{}{}=\"", text.empty() ? '{' : ',', name);
        for (const char letter : printable(value, Charset::utf8)) {
            if (letter == '"' || letter == '\\') text += '\\';
            text += letter;
        }
        text += '"';
    }
    return text.empty() ? text : text + '}';
}

}  // namespace

std::string gauge(std::string_view name, std::string_view help,
                  const std::vector<GaugeValue>& samples) {
    if (samples.empty()) return {};
    std::string text =
        fmt::format("# HELP highwater_{0} {1}\n# TYPE highwater_{0} gauge\n", name, help);
    for (const GaugeValue& sample : samples) {
        text +=
            fmt::format("highwater_{}{} {:.17g}\n", name, labels_text(sample.labels), sample.value);
    }
    return text;
}

}  // namespace highwater
