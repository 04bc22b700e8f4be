#include "cli/plot/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/plot/gpu_panel.hpp"
#include "cli/plot/node_bars.hpp"
#include "cli/plot/page.hpp"
#include "cli/plot/step_lanes.hpp"
#include "cli/shell/table.hpp"
#include "common/render/format.hpp"
#include "common/render/headline.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {
namespace plot {
namespace {

using svg::Point, svg::Svg, svg::Tick, svg::size_ticks, svg::text_width, svg::time_ticks;

// Above the plot, the legend, the kills and the limit each have a row to themselves.
constexpr double legend_row = 96;
constexpr double kills_row = 124;
constexpr double plot_top = 150;
constexpr double plot_bottom = 430;

// Okabe and Ito's palette, which people with any common colour blindness can tell apart.
// Vermilion is kept for the limit and for kills, and grey for what is not needed.
struct Kind {
    std::string_view name;
    Bytes Breakdown::*size;
    std::string_view fill;
};
constexpr std::array kinds{
    Kind{"anonymous", &Breakdown::anonymous, R"(fill="#0072b2")"},
    Kind{"shared and tmpfs", &Breakdown::shared, R"(fill="#e69f00")"},
    Kind{"locked files", &Breakdown::locked, R"(fill="#009e73")"},
    Kind{"kernel", &Breakdown::kernel, R"(fill="#56b4e9")"},
    Kind{"swapped out", &Breakdown::swap, R"(fill="#cc79a7")"},
    Kind{"cache (not needed)", &Breakdown::cache, R"(fill="#d9d9d9")"},
};

// The timeline keeps one point a slot, so the peak and the last reading may be missing from it.
std::vector<Moment> points_of(const Usage& usage) {
    std::vector<Moment> points = usage.timeline;
    for (const auto& moment : {usage.peak, usage.latest}) {
        if (moment && std::ranges::find(points, moment->time, &Moment::time) == points.end()) {
            points.push_back(*moment);
        }
    }
    std::ranges::stable_sort(points, {}, &Moment::time);

    // A point has its slot's highest need and highest cache, which need not have fitted at once.
    for (Moment& point : points) {
        const Bytes resident = point.held.need() - point.held.swap;
        if (usage.limit) point.held.cache = std::min(point.held.cache, *usage.limit - resident);
    }
    return points;
}

// A kill is dated by the sample that found it in the kernel's log, when the victim's memory had
// gone already. It took place at the top of the fall that came just before.
WallTime time_of_kill(const OomVictim& victim, const std::vector<Moment>& points) {
    constexpr Milliseconds found_within = 5s;
    auto point = std::ranges::upper_bound(points, victim.time, {}, &Moment::time);
    if (point == points.begin()) return victim.time;
    const auto last = --point;
    auto highest = last;
    while (point != points.begin() && (point == last || victim.time - point->time < found_within)) {
        const Bytes need = (--point)->held.need();
        if (need > highest->held.need() && !same_level(need, highest->held.need())) highest = point;
    }
    return highest->time;
}

// What is said of the job, which may be more than one node's record can tell.
struct Heading {
    std::string title;
    std::optional<Advice> advice;
    std::vector<const RunStep*> steps;
    const NodeSpread* spread = nullptr;
};

class Chart {
public:
    Chart(const Record& record, const StepRecord* step, std::vector<Moment> points, Heading heading)
        : record_(record),
          step_(step),
          usage_(step != nullptr ? step->usage : record.usage),
          points_(std::move(points)),
          heading_(std::move(heading)),
          limit_(usage_.limit ? usage_.limit : record.usage.limit),
          start_(points_.front().time),
          end_(points_.back().time) {
        for (const RunStep* each : heading_.steps) {
            start_ = std::min(start_, each->started);
            end_ = std::max(end_, each->ended);
        }
        for (const OomVictim& victim : usage_.oom_victims) end_ = std::max(end_, victim.time);
        end_ = std::max(end_, start_ + 1ms);

        Bytes most = usage_.need->estimate;
        for (const Moment& point : points_)
            most = std::max(most, point.held.need() + point.held.cache);
        // A limit far above the job would flatten it into a line.
        if (limit_ && *limit_ <= most * 4) most = std::max(most, *limit_);
        sizes_ = size_ticks(scaled(most, 1.08));
    }

    std::string draw() {
        svg_.text({left, 30}, clipped(heading_.title, 88), R"(font-size="17" font-weight="bold")");
        svg_.text({left, 51}, subtitle(), quiet);
        const auto cause = peak_cause_text(record_, step_, 50, Charset::utf8, start_);
        if (!cause.empty()) svg_.text({left, 69}, clipped("peak by " + cause, 130), quiet);
        draw_grid();
        draw_areas();
        double height = draw_steps();
        draw_limit();
        draw_kills();
        draw_peak();
        if (step_ == nullptr || step_->request.whole_job) {
            height = draw_gpu_panel(svg_, record_.gpus, start_, end_, height);
        }
        if (on_several_nodes()) height = draw_node_bars(svg_, *heading_.spread, height);
        return svg_.document({page_width, height}, heading_.title);
    }

private:
    [[nodiscard]] bool on_several_nodes() const { return heading_.spread->nodes.size() > 1; }
    [[nodiscard]] double x_at(double seconds) const {
        return left + (right - left) * std::clamp(seconds / in_seconds(end_ - start_), 0.0, 1.0);
    }
    [[nodiscard]] double x_of(WallTime time) const { return x_at(in_seconds(time - start_)); }
    [[nodiscard]] double y_at(double bytes) const {
        return plot_bottom - (plot_bottom - plot_top) * std::min(1.0, bytes / sizes_.back().value);
    }
    [[nodiscard]] double y_of(Bytes size) const { return y_at(ratio(size, Bytes{1})); }

    [[nodiscard]] std::string subtitle() const {
        std::string text = duration_text(end_ - start_);
        if (const auto& name = record_.job.name) {
            text = fmt::format("'{}', {}", clipped(printable(*name, Charset::utf8), 40), text);
        }
        if (record_.partial()) text += " so far";
        if (record_.by_sampled_pss()) text += "; sampled PSS";
        if (const auto& advice = heading_.advice) {
            text += fmt::format("; next time {}{}", advice->is_minimum ? "at least " : "",
                                option_text(advice->option));
        }
        return text;
    }

    // Beside a point, on whichever side has room, and on white so that it reads over any area.
    void label(Point at, const std::string& words, std::string_view style) {
        const double width = text_width(words);
        const double x = at.x + width + 12 < right ? at.x + 9 : at.x - 9 - width;
        svg_.box({x - 2, at.y - 12}, {width + 4, 16}, R"(fill="#ffffff" opacity="0.85" rx="3")");
        svg_.text({x + width / 2, at.y}, words, fmt::format(R"(text-anchor="middle" {})", style));
    }

    void draw_grid() {
        for (const Tick& tick : sizes_) {
            const double y = y_at(tick.value);
            svg_.line({left, y}, {right, y}, R"(stroke="#ebebeb")");
            svg_.text({left - 8, y + 4}, tick.label, R"(text-anchor="end")");
        }
        for (const Tick& tick : time_ticks(end_ - start_)) {
            const double x = x_at(tick.value);
            svg_.line({x, plot_bottom}, {x, plot_bottom + 5}, R"(stroke="#595959")");
            svg_.text({x, plot_bottom + 20}, tick.label, R"(text-anchor="middle")");
        }
        svg_.line({left, plot_bottom}, {right, plot_bottom}, R"(stroke="#595959")");
        svg_.text({(left + right) / 2, plot_bottom + 39},
                  on_several_nodes() ? "time since the start, on " + clipped(record_.job.node, 40)
                                     : "time since the start",
                  fmt::format(R"(text-anchor="middle" {})", quiet));
    }

    void draw_areas() {
        std::vector<Bytes> below(points_.size());
        double legend = left;
        for (const Kind& kind : kinds) {
            std::vector<Point> outline(2 * points_.size());
            bool present = false;
            for (std::size_t index = 0; index < points_.size(); ++index) {
                const double x = x_of(points_[index].time);
                const Bytes size = points_[index].held.*kind.size;
                outline[outline.size() - 1 - index] = {x, y_of(below[index])};
                outline[index] = {x, y_of(below[index] += size)};
                present = present || size > Bytes{};
            }
            if (!present) continue;
            svg_.area(outline, kind.fill);
            const std::string_view name = record_.by_sampled_pss() ? "PSS" : kind.name;
            legend = draw_legend_entry(svg_, {legend, legend_row}, name, kind.fill);
        }
    }

    // Returns the y below them.
    double draw_steps() {
        const StepRecord* at_peak = step_ == nullptr ? step_at_peak(record_) : nullptr;
        std::vector<StepBar> bars;
        for (const RunStep* step : heading_.steps) {
            const StepBar& bar = bars.emplace_back(
                StepBar{step, x_of(step->started), step->whole ? x_of(step->ended) : right,
                        at_peak != nullptr && at_peak->id == step->id});
            if (step->id == "batch" || step->id == "extern") continue;
            for (const double x : {bar.from, bar.to}) {
                svg_.line({x, plot_top}, {x, plot_bottom},
                          R"(stroke="#8c8c8c" stroke-dasharray="2 3")");
            }
        }
        return draw_step_lanes(svg_, std::move(bars), step_ != nullptr ? 0 : record_.steps_omitted,
                               plot_bottom + 52);
    }

    void draw_limit() {
        if (!limit_) return;
        const bool on_scale = ratio(*limit_, Bytes{1}) <= sizes_.back().value;
        const double y = y_of(*limit_);
        if (on_scale) {
            svg_.line({left, y}, {right, y},
                      R"(stroke="#d55e00" stroke-width="1.5" stroke-dasharray="7 4")");
        }
        // It takes the end of the line that is further from the peak's label.
        const bool at_right = x_of(peak_time()) < (left + right) / 2;
        svg_.text({at_right ? right - 4 : left + 4, y - 6},
                  fmt::format("limit {}{}", mem_option_text(*limit_),
                              on_scale ? "" : ", above this scale"),
                  fmt::format(R"(fill="#b34f00" text-anchor="{}")", at_right ? "end" : "start"));
    }

    void draw_kills() {
        if (usage_.oom_kills.value_or(0) == 0) return;
        constexpr std::string_view stroke = R"(stroke="#d55e00" stroke-width="2")";
        constexpr double y = kills_row - 4;
        for (const OomVictim& victim : usage_.oom_victims) {
            const double x = x_of(time_of_kill(victim, points_));
            svg_.line({x, y + 8}, {x, plot_bottom}, stroke);
            svg_.line({x - 4, y - 4}, {x + 4, y + 4}, stroke);
            svg_.line({x - 4, y + 4}, {x + 4, y - 4}, stroke);
        }
        std::string words = counted(*usage_.oom_kills, "OOM kill");
        double x = right;
        if (!usage_.oom_victims.empty()) {
            const OomVictim& first = usage_.oom_victims.front();
            words += ": " + clipped(printable(first.name, Charset::utf8), 30);
            if (*usage_.oom_kills > 1) words += " first";
            x = x_of(time_of_kill(first, points_));
        }
        label({x, y + 4}, words, R"(fill="#b34f00" font-weight="bold")");
    }

    [[nodiscard]] WallTime peak_time() const {
        if (usage_.peak) return usage_.peak->time;
        return std::ranges::max(points_, {}, [](const Moment& at) { return at.held.need(); }).time;
    }

    void draw_peak() {
        const Point at{x_of(peak_time()), y_of(usage_.need->estimate)};
        svg_.dot(at, 4.5, R"(stroke="#ffffff" stroke-width="1.5")");
        label({at.x, std::max(plot_top + 14, at.y - 7)}, "peak " + size_text(usage_.need->estimate),
              R"(font-weight="bold")");
    }

    const Record& record_;
    const StepRecord* step_;
    const Usage& usage_;
    std::vector<Moment> points_;
    Heading heading_;
    std::optional<Bytes> limit_;
    WallTime start_;
    WallTime end_;
    std::vector<Tick> sizes_;
    Svg svg_;
};

}  // namespace
}  // namespace plot

Result<std::string> draw_chart(const FoundJob& job, const RunStep* step) {
    const auto spread = NodeSpread::of(job.nodes, step != nullptr ? step->id : "");
    const Usage usage = spread ? spread->nodes.front().usage : Usage{};
    auto points = plot::points_of(usage);
    if (!usage.need || points.empty()) {
        return fail(fmt::format(
            "the record of job {} has no timeline to plot; 'highwater show' gives what there is",
            job.run.job.id_text()));
    }
    const bool covers_job = job.rows || job.run.measured_nodes >= job.run.allocation.nodes;
    plot::Heading heading{printable(headline_of(job.run, step), Charset::utf8),
                          covers_job ? job.advice : std::nullopt,
                          {},
                          &*spread};
    for (const RunStep& each : job.run.steps) {
        if (step == nullptr || step == &each) heading.steps.push_back(&each);
    }
    return plot::Chart(*spread->fullest, spread->step, std::move(points), std::move(heading))
        .draw();
}

}  // namespace highwater::cli
