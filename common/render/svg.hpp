// The few SVG shapes that a chart needs, and axes with round numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/units.hpp"

namespace highwater::svg {

struct Point {
    double x = 0;
    double y = 0;
};

// Text may hold any bytes. `style` is the caller's own attributes, and is written as it is.
class Svg {
public:
    void line(Point from, Point to, std::string_view style);
    void box(Point corner, Point size, std::string_view style);
    void dot(Point centre, double radius, std::string_view style);
    void area(const std::vector<Point>& outline, std::string_view style);
    void path(const std::vector<Point>& points, std::string_view style);
    void text(Point at, std::string_view words, std::string_view style = "");

    // A whole document on a white ground, which refers to nothing outside itself.
    [[nodiscard]] std::string document(Point size, std::string_view title) const;

private:
    std::string shapes_;
};

// Any bytes, made safe between the tags of SVG or HTML, but not inside an attribute.
std::string escaped(std::string_view text);

// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `least`.
double round_step(double least);

// Roughly, in pixels, at the usual size of 13.
double text_width(std::string_view words);

struct Tick {
    double value = 0;
    std::string label;
};

// In bytes, from 0 to the first round size at or above `most`.
std::vector<Tick> size_ticks(Bytes most);

// In seconds, from 0 to the last round time within `span`.
std::vector<Tick> time_ticks(Milliseconds span);

}  // namespace highwater::svg
