// Made-up daemons: seeded series of memory against jobs, with the noise that real ones show.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

#include "cli/leak/trend.hpp"

namespace series {

// The standard fixes the engine's output, but not that of its distributions.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    double between(double low, double high) {
        return low + (high - low) * static_cast<double>(engine_() >> 11U) * 0x1p-53;
    }
    double normal() {
        const double radius = std::sqrt(-2 * std::log(1 - between(0, 1)));
        return radius * std::cos(between(0, 2 * std::numbers::pi));
    }
    std::uint64_t below(std::uint64_t count) { return engine_() % count; }

private:
    std::mt19937_64 engine_;
};

// 5,000 jobs, sampled every 10 to 100. A warm-up of 2 to 12 MiB has one of five shapes, and noise
// of 20 to 250 KiB one of four. `leak` is in bytes a job.
inline std::vector<highwater::leak::Point> daemon(std::uint64_t seed, double leak) {
    Dice dice(seed);
    const auto shape = dice.below(5);
    const auto kind_of_noise = dice.below(4);
    const auto stride = static_cast<int>(dice.between(10, 101));
    const double warm_up = dice.between(2000, 12000);
    const double pace = dice.between(30, 600);
    const double noise = dice.between(20, 250);
    const double period = dice.between(100, 600);
    const double jump_at = dice.between(0, 5000);

    const auto warmth = [&](double jobs) {
        const double settled = 1 - std::exp(-jobs / pace);
        switch (shape) {
            case 0:
                return 1.0;
            case 1:
                return settled;
            case 2:
                return std::min(jobs / (3 * pace), 1.0);  // a cache with a bound
            case 3:
                return jobs / (jobs + pace / 3);  // ever rarer bursts of load
            default:
                return settled + (jobs > jump_at ? 0.05 : 0);  // one more arena
        }
    };
    double drift = dice.normal();
    const auto disturbance = [&](double jobs) {
        const double white = dice.normal();
        drift = 0.7 * drift + std::sqrt(1 - 0.7 * 0.7) * white;
        switch (kind_of_noise) {
            case 0:
                return white;
            case 1:
                return drift;
            case 2:
                return white + (dice.below(25) == 0 ? 10 : 0);  // spikes
            default:
                return white / 2 + 3 * std::fmod(jobs / period, 1);  // grow and trim
        }
    };

    std::vector<highwater::leak::Point> points;
    for (int count = 0; count <= 5000; count += stride) {
        const double jobs = count;
        const double kib = 6000 + warm_up * warmth(jobs) + noise * disturbance(jobs);
        points.push_back({jobs, 4096 * std::round((1024 * kib + leak * jobs) / 4096)});
    }
    return points;
}

}  // namespace series
