#include "cli/shell/terminal.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "common/base/file.hpp"

namespace highwater::cli {
namespace {

Charset locale_charset() {
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
        if (const auto locale = environment(name)) return charset_of_locale(*locale);
    }
    return Charset::ascii;
}

}  // namespace

std::string Terminal::styled(std::string_view text, Style style) const {
    constexpr std::array codes{"0", "1", "32", "33", "1;31"};
    if (!colour || style == Style::plain) return std::string(text);
    return fmt::format("\033[{}m{}\033[0m", codes.at(static_cast<std::size_t>(style)), text);
}

Terminal standard_output() {
    Terminal terminal;
    terminal.interactive = isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb";
    terminal.colour = terminal.interactive && !environment("NO_COLOR");
    terminal.charset = locale_charset();
    if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
        terminal.columns = size.ws_col;
        terminal.rows = size.ws_row;
    }
    return terminal;
}

void print(std::string_view text) {
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
}

void print_lines(const std::vector<std::string>& lines) {
    for (const std::string& line : lines) print(line + "\n");
}

void print_report(const std::vector<std::string>& lines) {
    const Terminal terminal = standard_output();
    for (const std::string& line : lines) {
        Style style = line.starts_with(' ') ? Style::plain : Style::bold;
        if (line.starts_with("  killed")) style = Style::bad;
        if (line.starts_with("  next time")) style = Style::good;
        print(terminal.styled(line, style) + "\n");
    }
}

Result<> flush_output() {
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return {};
    return fail_call("write", "the output");
}

void complain(std::string_view message) {
    const std::string line = "highwater: " + printable(message, locale_charset()) + "\n";
    static_cast<void>(std::fflush(stdout));
    static_cast<void>(write_all(STDERR_FILENO, line, "stderr"));
}

}  // namespace highwater::cli
