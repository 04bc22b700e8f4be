#include "cli/leak/sample.hpp"

#include <fmt/core.h>

#include <cmath>
#include <ctime>

namespace highwater::leak {
namespace {

std::string iso_time(double seconds) {
    const auto milliseconds = std::llround(seconds * 1000);
    const std::time_t whole = milliseconds / 1000;
    std::tm parts{};
    gmtime_r(&whole, &parts);
    std::array<char, 32> text{};
    const std::size_t length = std::strftime(text.data(), text.size(), "%FT%T", &parts);
    return fmt::format("{}.{:03}Z", std::string_view(text.data(), length), milliseconds % 1000);
}

}  // namespace

std::string header_line() {
    std::string line;
    for (const Column& column : columns) {
        line.append(column.name).append(column.unit == Unit::bytes ? "_kib," : ",");
    }
    line.back() = '\n';
    return line;
}

std::string sample_line(const Sample& sample) {
    std::string line;
    for (const Column& column : columns) {
        if (const Figure& figure = sample.*column.field) {
            line += column.unit == Unit::seconds
                        ? iso_time(*figure)
                        : fmt::format("{:.0f}", *figure / (column.unit == Unit::bytes ? 1024 : 1));
        }
        line += ',';
    }
    line.back() = '\n';
    return line;
}

bool restarted(const Sample& before, const Sample& after) {
    const auto differs = [&](Field field) {
        return before.*field && after.*field && before.*field != after.*field;
    };
    return differs(&Sample::pid) || differs(&Sample::started);
}

std::vector<std::vector<Sample>> split_runs(const std::vector<Sample>& samples) {
    std::vector<std::vector<Sample>> runs;
    Sample named;  // the last that said which process it was of
    for (const Sample& sample : samples) {
        if (runs.empty() || restarted(named, sample)) runs.emplace_back();
        runs.back().push_back(sample);
        if (sample.pid || sample.started) named = sample;
    }
    return runs;
}

}  // namespace highwater::leak
