#include "common/slurm/tres.hpp"

#include <algorithm>
#include <cstring>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// In the order of Tres.
constexpr std::array<std::string_view, static_cast<std::size_t>(Tres::other)> tres_prefixes{
    "cpu=",      "mem=",         "node=",        "vmem=",        "pages=",
    "fs/disk=",  "fs/mem_low=",  "fs/mem_pss=",  "fs/mem_node=", "fs/mem_high=",
    "gres/gpu=", "gres/gpumem=", "gres/gpuutil="};

// Removes "NAME=" from the front of the list, if it is one of ours, and returns its index. The
// names are unrolled, so that the compiler turns each comparison into one of whole words.
template <std::size_t index = 0>
std::size_t take_tres_name(std::string_view& list) {
    if constexpr (index < tres_prefixes.size()) {
        constexpr std::string_view prefix = tres_prefixes[index];
        if (list.size() < prefix.size() ||
            std::memcmp(list.data(), prefix.data(), prefix.size()) != 0) {
            return take_tres_name<index + 1>(list);
        }
        list.remove_prefix(prefix.size());
    }
    return index;
}

}  // namespace

TresList::TresList(std::string_view list) {
    constexpr std::size_t most_digits = 19;  // which cannot overflow
    while (!list.empty()) {
        const std::size_t index = take_tres_name(list);
        std::uint64_t number = 0;
        std::size_t end = 0;
        for (; end < list.size() && list[end] >= '0' && list[end] <= '9'; ++end) {
            number = number * 10 + static_cast<std::uint64_t>(list[end] - '0');
        }
        const std::size_t digits = end;
        while (end < list.size() && list[end] != ',') ++end;

        values_[index] = {list.data(), end, number};
        present_ |= 1U << index;
        if (digits == end && digits > 0 && digits <= most_digits) numbers_ |= 1U << index;
        list.remove_prefix(std::min(end + 1, list.size()));
    }
}

Bytes TresList::size_with_unit(Tres which) const {
    const std::string_view value = text(which);
    const auto count =
        value.ends_with('M') ? parse_number(value.substr(0, value.size() - 1)) : std::nullopt;
    return count ? mib(*count) : parse_size(value).value_or(Bytes{});
}

}  // namespace highwater
