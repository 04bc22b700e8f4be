#include "common/slurm/tres.hpp"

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
    while (!list.empty()) {
        const std::size_t index = take_tres_name(list);
        values_.at(index) = take_until(list, ',');
    }
}

std::optional<std::uint64_t> TresList::number(Tres which) const {
    const std::string_view value = text(which);
    return value.empty() ? std::nullopt : parse_number(value);
}

std::optional<Bytes> TresList::size(Tres which) const {
    const std::string_view value = text(which);
    if (value.empty()) return std::nullopt;
    const bool in_mib = value.ends_with('M');
    const auto count = parse_number(value.substr(0, value.size() - (in_mib ? 1 : 0)));
    const auto bytes = count ? (in_mib ? mib(*count) : Bytes{*count}) : parse_size(value);
    return bytes > Bytes{} ? bytes : std::nullopt;
}

}  // namespace highwater
