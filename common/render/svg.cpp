#include "common/render/svg.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/render/format.hpp"

namespace highwater::svg {
namespace {

std::string points_text(const std::vector<Point>& points) {
    std::string text;
    for (const Point& point : points) text += fmt::format("{:.1f},{:.1f} ", point.x, point.y);
    return text;
}

}  // namespace

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char letter : printable(text, Charset::utf8)) {
        if (letter == '<' || letter == '>' || letter == '&') {
            safe += fmt::format("&#{};", static_cast<int>(letter));
        } else {
            safe += letter;
        }
    }
    return safe;
}

double round_step(double least) {
    const double decade = std::pow(10, std::floor(std::log10(least)));
    for (const double factor : {1, 2, 5}) {
        if (factor * decade >= least) return factor * decade;
    }
    return 10 * decade;
}

void Svg::line(Point from, Point to, std::string_view style) {
    shapes_ += fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" {}/>)"
                           "\n",
                           from.x, from.y, to.x, to.y, style);
}

void Svg::box(Point corner, Point size, std::string_view style) {
    shapes_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" {}/>)"
                           "\n",
                           corner.x, corner.y, size.x, size.y, style);
}

void Svg::dot(Point centre, double radius, std::string_view style) {
    shapes_ += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" {}/>)"
                           "\n",
                           centre.x, centre.y, radius, style);
}

void Svg::area(const std::vector<Point>& outline, std::string_view style) {
    shapes_ += fmt::format("<polygon {} points=\"{}\"/>\n", style, points_text(outline));
}

void Svg::path(const std::vector<Point>& points, std::string_view style) {
    shapes_ +=
        fmt::format("<polyline fill=\"none\" {} points=\"{}\"/>\n", style, points_text(points));
}

void Svg::text(Point at, std::string_view words, std::string_view style) {
    shapes_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)"
                           "\n",
                           at.x, at.y, style, escaped(words));
}

std::string Svg::document(Point size, std::string_view title) const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}"
 role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#222222">
<title>{2}</title>
<rect width="{0}" height="{1}" fill="#ffffff"/>
{3}</svg>
)",
        size.x, size.y, escaped(title), shapes_);
}

double text_width(std::string_view words) { return 6.8 * static_cast<double>(words.size()); }

std::vector<Tick> size_ticks(Bytes most) {
    constexpr std::string_view units = "MGTPE";
    double unit = ratio(mib(1), Bytes{1});
    std::size_t letter = 0;
    const double top = ratio(std::max(most, mib(1)), Bytes{1});
    for (; top >= 2048 * unit; ++letter) unit *= 1024;

    const double step = round_step(top / unit / 7);
    std::vector<Tick> ticks{{0, "0"}};
    while (ticks.back().value < top) {
        const double amount = step * static_cast<double>(ticks.size());
        ticks.push_back({amount * unit, fmt::format("{:g}{}", amount, units[letter])});
    }
    return ticks;
}

std::vector<Tick> time_ticks(Milliseconds span) {
    struct Unit {
        Milliseconds length;
        std::string_view name;
        std::array<double, 6> steps;
    };
    constexpr double most_ticks = 9;
    constexpr std::array units{
        Unit{1ms, "ms", {1, 5, 10, 20, 50, 100}}, Unit{1s, "s", {0.2, 0.5, 1, 2, 5, 10}},
        Unit{1min, "m", {0.5, 1, 2, 5, 10, 15}}, Unit{1h, "h", {0.5, 1, 2, 4, 6, 12}}};
    const auto ticks = [&](Milliseconds unit, std::string_view name, double step) {
        std::vector<Tick> list{{0, "0"}};
        for (int count = 1; count * step * in_seconds(unit) <= in_seconds(span); ++count) {
            list.push_back(
                {count * step * in_seconds(unit), fmt::format("{:g}{}", count * step, name)});
        }
        return list;
    };
    const double least = in_seconds(span) / most_ticks;
    for (const Unit& unit : units) {
        for (const double step : unit.steps) {
            if (step * in_seconds(unit.length) >= least) return ticks(unit.length, unit.name, step);
        }
    }
    return ticks(24h, "d", round_step(least / in_seconds(24h)));
}

}  // namespace highwater::svg
