// Prometheus's text format.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace highwater {

using Labels = std::vector<std::pair<std::string_view, std::string>>;

struct GaugeValue {
    double value = 0;
    Labels labels = {};
};

// A gauge named highwater_NAME. With no samples it is left out: unknown is not 0.
std::string gauge(std::string_view name, std::string_view help,
                  const std::vector<GaugeValue>& samples);

}  // namespace highwater
