#include "common/slurm/ranges.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "common/base/text.hpp"

namespace highwater {
namespace {

using Names = std::vector<std::string>;

// From what is between brackets. After "%" comes an array's limit on running tasks.
std::optional<Names> numbers_in(std::string_view ranges, std::size_t most) {
    Names numbers;
    for (std::string_view stride_text : split(take_until(ranges, '%'), ',')) {
        std::string_view range = take_until(stride_text, ':');
        const bool single = range.find('-') == std::string_view::npos;
        const std::string_view first_text = take_until(range, '-');
        const auto first = parse_number<std::uint32_t>(first_text);
        const auto last = single ? first : parse_number<std::uint32_t>(range);
        const auto stride = parse_number<std::uint32_t>(stride_text.empty() ? "1" : stride_text);
        if (!first || last < first || stride <= 0U) return std::nullopt;
        for (std::uint64_t number = *first; number <= *last; number += *stride) {
            if (numbers.size() == most) return std::nullopt;
            numbers.push_back(fmt::format("{:0{}}", number, first_text.size()));
        }
    }
    if (numbers.empty()) return std::nullopt;
    return numbers;
}

// Takes one item, with any number of brackets, off the front of the list.
std::optional<Names> take_item(std::string_view& list, std::size_t most) {
    Names names{""};
    while (!list.empty()) {
        const std::string_view plain = list.substr(0, list.find_first_of("[,"));
        for (std::string& name : names) name += plain;
        list.remove_prefix(plain.size());
        if (!list.starts_with('[')) break;

        if (list.find(']') == std::string_view::npos) return std::nullopt;
        const auto numbers = numbers_in(take_until(list, ']').substr(1), most / names.size());
        if (!numbers) return std::nullopt;
        Names longer;
        for (const std::string& name : names) {
            for (const std::string& number : *numbers) longer.push_back(name + number);
        }
        names = std::move(longer);
    }
    take_until(list, ',');
    return names;
}

// A number with its digits, which may start with zeros.
using Numbered = std::pair<std::uint32_t, std::string>;

std::string ranges_text(const std::set<Numbered>& numbers) {
    Names ranges;
    for (auto first = numbers.begin(); first != numbers.end();) {
        auto last = first;
        auto next = std::next(first);
        while (next != numbers.end() &&
               next->second == fmt::format("{:0{}}", last->first + 1, first->second.size())) {
            last = next++;
        }
        ranges.push_back(last == first ? first->second : first->second + "-" + last->second);
        first = next;
    }
    return numbers.size() == 1 ? ranges.front() : "[" + joined(ranges, ",") + "]";
}

}  // namespace

std::optional<Names> expand_ranges(std::string_view list, std::size_t most) {
    Names all;
    while (!list.empty()) {
        const auto names = take_item(list, most);
        if (!names || all.size() + names->size() > most) return std::nullopt;
        if (!names->front().empty()) all.insert(all.end(), names->begin(), names->end());
    }
    return all;
}

std::string fold_ranges(const Names& names) {
    std::set<std::string> items;
    std::map<std::string, std::set<Numbered>> by_prefix;
    for (const std::string& name : names) {
        const std::size_t digits = name.find_last_not_of("0123456789") + 1;
        if (const auto number = parse_number<std::uint32_t>(name.substr(digits))) {
            by_prefix[name.substr(0, digits)].emplace(*number, name.substr(digits));
        } else {
            items.insert(name);
        }
    }
    for (const auto& [prefix, numbers] : by_prefix) items.insert(prefix + ranges_text(numbers));
    return joined({items.begin(), items.end()}, ",");
}

}  // namespace highwater
