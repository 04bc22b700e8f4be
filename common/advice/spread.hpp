// The quantiles of any number of sizes, in a bounded amount of memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/base/units.hpp"

namespace highwater {

// Sizes, counted in classes less than 0.4% wide. There are under 15,000 classes.
class Spread {
public:
    void add(Bytes size);

    // The size that this share of all are at or below: its class's largest, and so never too low.
    [[nodiscard]] std::optional<Bytes> quantile(double share) const;
    [[nodiscard]] std::optional<Bytes> least() const { return least_; }
    [[nodiscard]] std::uint64_t count() const { return count_; }

private:
    struct Class {
        std::uint64_t count = 0;
        Bytes largest;
    };
    std::map<std::uint64_t, Class> classes_;
    std::optional<Bytes> least_;
    std::uint64_t count_ = 0;
};

}  // namespace highwater
