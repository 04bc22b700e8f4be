// Sizes and times, each with a type of its own.
#pragma once

#include <unistd.h>

#include <chrono>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

namespace highwater {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;
using Microseconds = std::chrono::microseconds;
using WallTime = std::chrono::sys_time<Milliseconds>;

inline WallTime wall_now() {
    return std::chrono::floor<Milliseconds>(std::chrono::system_clock::now());
}

inline double in_seconds(std::chrono::duration<double> time) { return time.count(); }

// Counters are read one after another, so the "earlier" one can be the larger.
constexpr std::uint64_t rise(std::uint64_t from, std::uint64_t to) {
    return to > from ? to - from : 0;
}

// An amount of memory. Arithmetic saturates at both ends and never wraps.
struct Bytes {
    std::uint64_t count = 0;

    static constexpr Bytes max() { return {std::numeric_limits<std::uint64_t>::max()}; }

    auto operator<=>(const Bytes&) const = default;

    constexpr Bytes operator+(Bytes other) const {
        return other.count > max().count - count ? max() : Bytes{count + other.count};
    }
    constexpr Bytes operator-(Bytes other) const { return {rise(other.count, count)}; }
    constexpr Bytes operator*(std::uint64_t times) const {
        return times != 0 && count > max().count / times ? max() : Bytes{count * times};
    }
    constexpr Bytes operator/(std::uint64_t parts) const { return {count / parts}; }
    constexpr Bytes& operator+=(Bytes other) { return *this = *this + other; }
};

constexpr Bytes kib(std::uint64_t count) { return Bytes{1024} * count; }
constexpr Bytes mib(std::uint64_t count) { return kib(1024) * count; }
constexpr Bytes gib(std::uint64_t count) { return mib(1024) * count; }

inline Bytes pages(std::uint64_t count) {
    static const Bytes page{static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE))};
    return page * count;
}

// A transparent huge page is what one page of eight-byte page table entries maps.
inline Bytes huge_pages(std::uint64_t count) { return pages(pages(1).count / 8) * count; }

constexpr Bytes distance(Bytes one, Bytes other) { return (one - other) + (other - one); }

constexpr double ratio(Bytes part, Bytes whole) {
    return static_cast<double>(part.count) / static_cast<double>(whole.count);
}

constexpr Bytes scaled(Bytes size, double factor) {
    const double product = static_cast<double>(size.count) * factor;
    if (product >= static_cast<double>(Bytes::max().count)) return Bytes::max();
    return {product > 0 ? static_cast<std::uint64_t>(product) : 0};
}

constexpr Bytes rounded_up(Bytes size, Bytes step) {
    return step * ((size + Bytes{step.count - 1}).count / step.count);
}

constexpr Bytes divided_up(Bytes size, std::uint64_t parts) {
    return rounded_up(size, Bytes{parts}) / parts;
}

// The sum of what is known. It is unknown only when both parts are.
template <class T>
constexpr std::optional<T> sum_of_known(const std::optional<T>& one,
                                        const std::optional<T>& other) {
    if (one && other) return *one + *other;
    return one ? one : other;
}

// The sum, if both parts are known.
template <class T>
constexpr std::optional<T> sum_if_known(const std::optional<T>& one,
                                        const std::optional<T>& other) {
    return one && other ? std::optional(*one + *other) : std::nullopt;
}

// std::optional orders "unknown" below every value.
template <class T>
constexpr void keep_larger(T& kept, const T& other) {
    if (kept < other) kept = other;
}

struct CpuTime {
    Microseconds user{};
    Microseconds system{};

    [[nodiscard]] constexpr Microseconds total() const { return user + system; }
    constexpr CpuTime operator+(const CpuTime& other) const {
        return {user + other.user, system + other.system};
    }
    bool operator==(const CpuTime&) const = default;
};

}  // namespace highwater
