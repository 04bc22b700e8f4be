#include "cli/doctor/plugin_version.hpp"

#include <fmt/core.h>
#include <gelf.h>

#include <cstring>
#include <memory>

#include "common/base/text.hpp"

namespace highwater::doctor {
namespace {

using Text = std::string_view;

// libelf's functions take a null argument as an earlier failure, and fail in turn.
std::optional<std::uint32_t> value_of(Elf* elf, const GElf_Sym& symbol) {
    Elf_Scn* const section = elf_getscn(elf, symbol.st_shndx);
    const Elf_Data* const data = elf_rawdata(section, nullptr);
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || data == nullptr || data->d_buf == nullptr) {
        return std::nullopt;
    }
    const std::uint64_t offset = symbol.st_value - header.sh_addr;
    std::uint32_t value = 0;
    if (offset > data->d_size || data->d_size - offset < sizeof value) return std::nullopt;
    std::memcpy(&value, static_cast<const char*>(data->d_buf) + offset, sizeof value);
    return value;
}

std::optional<std::uint32_t> exported_number(Elf* elf, Text name) {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
        GElf_Shdr header{};
        if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
        Elf_Data* const symbols = elf_getdata(section, nullptr);
        GElf_Sym symbol{};
        for (int index = 0; gelf_getsym(symbols, index, &symbol) != nullptr; ++index) {
            const char* const own = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (own != nullptr && own == name) return value_of(elf, symbol);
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

std::optional<Release> built_for(std::string image) {
    elf_version(EV_CURRENT);
    const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(image.data(), image.size()), elf_end);
    const auto number = exported_number(elf.get(), "plugin_version");
    if (!number) return std::nullopt;
    return Release{*number >> 16U & 0xffU, *number >> 8U & 0xffU, *number & 0xffU};
}

}  // namespace highwater::doctor
