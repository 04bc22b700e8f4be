#include "common/advice/spread.hpp"

#include <algorithm>
#include <bit>

namespace highwater {

void Spread::add(Bytes size) {
    constexpr int kept_bits = 9;
    const int dropped = std::max(0, 64 - std::countl_zero(size.count) - kept_bits);
    Class& its = classes_[size.count >> dropped << dropped];
    ++its.count;
    its.largest = std::max(its.largest, size);
    least_ = std::min(least_.value_or(size), size);
    ++count_;
}

std::optional<Bytes> Spread::quantile(double share) const {
    std::uint64_t seen = 0;
    for (const auto& [floor, its] : classes_) {
        seen += its.count;
        if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return its.largest;
    }
    return std::nullopt;
}

}  // namespace highwater
