#include "cli/health/doctor/plugin_file.hpp"

#include <fmt/core.h>
#include <link.h>

#include <cstring>

#include "common/base/text.hpp"

namespace highwater::doctor {
namespace {

using Text = std::string_view;

template <class T>
std::optional<T> read_at(Text image, std::uint64_t offset) {
    if (offset > image.size() || image.size() - offset < sizeof(T)) return std::nullopt;
    T value{};
    std::memcpy(&value, &image[offset], sizeof value);
    return value;
}

std::optional<ElfW(Shdr)> section(Text image, const ElfW(Ehdr) & header, std::uint64_t index) {
    if (index >= header.e_shnum) return std::nullopt;
    return read_at<ElfW(Shdr)>(image, header.e_shoff + index * sizeof(ElfW(Shdr)));
}

std::optional<std::uint32_t> exported_number(Text image, Text name) {
    const auto header = read_at<ElfW(Ehdr)>(image, 0);
    if (!header || !image.starts_with(ELFMAG)) return std::nullopt;
    for (unsigned index = 0; const auto symbols = section(image, *header, index); ++index) {
        const auto names = section(image, *header, symbols->sh_link);
        if (symbols->sh_type != SHT_DYNSYM || !names) continue;
        for (std::uint64_t at = 0; at < symbols->sh_size; at += sizeof(ElfW(Sym))) {
            const auto symbol = read_at<ElfW(Sym)>(image, symbols->sh_offset + at);
            if (!symbol) break;
            Text own = image.substr(
                std::min<std::uint64_t>(names->sh_offset + symbol->st_name, image.size()),
                name.size() + 1);
            const auto home = section(image, *header, symbol->st_shndx);
            if (take_until(own, '\0') != name || symbol->st_shndx == SHN_UNDEF || !home) continue;
            return read_at<std::uint32_t>(image,
                                          home->sh_offset + symbol->st_value - home->sh_addr);
        }
    }
    return std::nullopt;
}

}  // namespace

std::string Release::text() const { return fmt::format("{}.{:02}.{}", year, month, patch); }

std::optional<Release> parse_release(Text text) {
    take_until(text, ' ');
    const auto year = parse_number<unsigned>(take_until(text, '.'));
    const auto month = parse_number<unsigned>(take_until(text, '.'));
    const auto patch = parse_number<unsigned>(text.substr(0, text.find_first_not_of("0123456789")));
    if (!year || !month || !patch) return std::nullopt;
    return Release{*year, *month, *patch};
}

std::optional<Release> built_for(Text image) {
    const auto number = exported_number(image, "plugin_version");
    if (!number) return std::nullopt;
    return Release{*number >> 16U & 0xffU, *number >> 8U & 0xffU, *number & 0xffU};
}

}  // namespace highwater::doctor
