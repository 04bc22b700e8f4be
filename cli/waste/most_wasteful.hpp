// A table of bounded size that keeps the keys with the most waste.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/advice/waste.hpp"

namespace highwater::waste {

// When it is full, the less wasteful half is dropped. A key that has been dropped never comes
// back, so each entry has seen all its runs, and advice from it covers the largest of them.
// Entry has a member `waste`.
template <class Entry>
class MostWasteful {
public:
    explicit MostWasteful(std::size_t most, Resource ranked_by = Resource::memory)
        : most_(most), ranked_by_(ranked_by) {}

    // Returns the key's entry, or null if the run went to rest().
    Entry* add(const std::string& key, const Waste& run) {
        auto found = entries_.find(key);
        if (found == entries_.end() && !dropped_[bit_for(key)]) {
            if (entries_.size() >= most_) drop_half();
            found = entries_.try_emplace(key).first;
        }
        Entry* const entry = found != entries_.end() ? &found->second : nullptr;
        (entry != nullptr ? entry->waste : rest_) += run;
        return entry;
    }

    [[nodiscard]] const auto& entries() const { return entries_; }
    [[nodiscard]] const Waste& rest() const { return rest_; }

private:
    static constexpr std::size_t bits = std::size_t{1} << 25U;

    // Keys can share a bit. After a million have been dropped, 3% of new ones are taken for them.
    static std::size_t bit_for(const std::string& key) {
        return std::hash<std::string>{}(key) % bits;
    }

    void drop_half() {
        // Memory breaks ties, since most keys have no GPU.
        const auto rank = [&](const Waste& waste) {
            return std::pair(waste.wasted(ranked_by_), waste.wasted());
        };
        std::vector<std::pair<double, double>> amounts;
        amounts.reserve(entries_.size());
        for (const auto& [key, entry] : entries_) amounts.push_back(rank(entry.waste));
        const auto median = amounts.begin() + (std::ssize(amounts) - 1) / 2;
        std::ranges::nth_element(amounts, median);
        std::erase_if(entries_, [&](const auto& item) {
            if (rank(item.second.waste) > *median) return false;
            dropped_[bit_for(item.first)] = true;
            rest_ += item.second.waste;
            return true;
        });
    }

    std::size_t most_;
    Resource ranked_by_;
    std::unordered_map<std::string, Entry> entries_;
    std::vector<bool> dropped_ = std::vector<bool>(bits);
    Waste rest_;
};

}  // namespace highwater::waste
