#include "common/advice/gpu_fit.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// Models that are sold in several sizes, such as the V100, A100 and H100, are left out.
using ModelSize = std::pair<std::string_view, std::uint64_t>;
constexpr std::array<ModelSize, 18> model_sizes{{
    {"t4", 16},
    {"a2", 16},
    {"a4000", 16},
    {"p40", 24},
    {"l4", 24},
    {"a10", 24},
    {"a10g", 24},
    {"a30", 24},
    {"a5000", 24},
    {"mi100", 32},
    {"a40", 48},
    {"l40", 48},
    {"l40s", 48},
    {"a6000", 48},
    {"mi210", 64},
    {"h200", 141},
    {"mi300x", 192},
    {"mi325x", 256},
}};

// A card has at most this many slices of compute, as in "7g.80gb". A larger number is a size.
constexpr std::uint64_t most_mig_slices = 7;

// ECC and the driver take their part. The worst case is "1g.18gb", which has 16 GiB.
constexpr double usable_part_of_gpu = 0.88;

std::vector<std::string> words_of_gpu_name(std::string_view name) {
    std::string text = lower_case(name);
    std::ranges::replace_if(
        text,
        [](char letter) { return std::string_view("_-.+").find(letter) != std::string::npos; },
        ' ');
    const auto words = split(text, ' ');
    return {words.begin(), words.end()};
}

std::optional<std::uint32_t> number_before(std::string_view word, std::string_view unit) {
    if (!word.ends_with(unit)) return std::nullopt;
    return parse_number<std::uint32_t>(word.substr(0, word.size() - unit.size()));
}

bool names_amd(std::string_view name) {
    return std::ranges::any_of(words_of_gpu_name(name), [](const std::string& word) {
        const bool instinct = word.starts_with("mi") && word.find_first_of("123456789") == 2;
        return instinct || word == "amd" || word == "radeon";
    });
}

// Accounting does not name the card. The cluster's own types then tell, if all are of one maker.
std::optional<bool> ran_on_amd(const RunGpus& gpus, const std::vector<GpuType>& types) {
    for (const RunCard& card : gpus.cards) {
        if (card.use.name) return names_amd(*card.use.name);
    }
    const auto amd = std::ranges::count(types, true, &GpuType::is_amd);
    return amd == 0 || amd == std::ssize(types) ? std::optional(amd > 0) : std::nullopt;
}

}  // namespace

std::optional<GpuType> gpu_type_named(std::string_view name) {
    GpuType type{.name = std::string(name), .is_amd = names_amd(name)};
    for (const std::string& word : words_of_gpu_name(name)) {
        const auto short_form = number_before(word, "g");
        const auto* model = std::ranges::find(model_sizes, word, &ModelSize::first);
        if (word == "mig" || (short_form && short_form <= most_mig_slices)) {
            type.is_slice = true;
            type.gigabytes = 0;  // any so far was the whole card's
        } else if (const auto stated = short_form ? short_form : number_before(word, "gb")) {
            type.gigabytes = *stated;
        } else if (model != model_sizes.end() && type.gigabytes == 0 && !type.is_slice) {
            type.gigabytes = model->second;
        }
    }
    if (type.gigabytes == 0) return std::nullopt;
    return type;
}

bool gpu_peak_is_telling(const Run& run, const RunGpus& gpus) {
    return run.ending == RunEnding::completed && run.whole && !run.kills.any() &&
           run.measured_nodes >= run.allocation.nodes && gpus.whole && gpus.peak > Bytes{} &&
           gpus.smallest_card && gpus.peak_kind == GpuPeakKind::plain && !gpus.is_host_memory;
}

std::optional<GpuType> smaller_gpu_for(const RunGpus& gpus, const std::vector<GpuType>& types) {
    Bytes peak = gpus.peak.value_or(Bytes::max());
    for (const RunCard& card : gpus.cards) keep_larger(peak, card.use.peak_high.value_or(Bytes{}));
    const auto amd = ran_on_amd(gpus, types);
    const bool used_one_card = gpus.given - gpus.unused.value_or(0) == 1;

    std::optional<GpuType> best;
    for (const GpuType& type : types) {
        const Bytes size = gib(type.gigabytes);
        const bool suits = amd == type.is_amd && (used_one_card || !type.is_slice) &&
                           size < scaled(gpus.smallest_card.value_or(Bytes{}), 0.9) &&
                           scaled(peak, 1.1) <= scaled(size, usable_part_of_gpu);
        if (suits && (!best || type.gigabytes < best->gigabytes)) best = type;
    }
    return best;
}

}  // namespace highwater
