#include "cli/show/export.hpp"

#include <fmt/core.h>

#include "common/render/format.hpp"

namespace highwater::cli {

std::string exported(const JobExport& shown, Notation notation) {
    if (notation == Notation::json) return to_json(shown) + "\n";
    std::string text;
    for (auto& [name, value] : plain_values(shown)) {
        for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
        text += fmt::format("HIGHWATER_{}={}\n", name, shell_word(value));
    }
    return text;
}

std::string shell_word(std::string_view text) {
    constexpr std::string_view harmless = "0123456789abcdefghijklmnopqrstuvwxyz_-.";
    if (!text.empty() && text.find_first_not_of(harmless) == std::string_view::npos) {
        return std::string(text);
    }
    // An unquoted eval $(...) expands wildcards before it reads quotes, and a user can name a
    // file so that its name ends the quotes. So no wildcard is written as itself.
    std::string word = "'";
    for (const char letter : printable(text, Charset::utf8)) {
        const auto byte = static_cast<unsigned char>(letter);
        if (letter == '\'') {
            word += R"('\'')";
        } else if (byte > '~' || letter == '*' || letter == '?' || letter == '[') {
            word += fmt::format(R"sh('"$(printf '\{:o}')"')sh", byte);
        } else {
            word += letter;
        }
    }
    return word + "'";
}

}  // namespace highwater::cli
