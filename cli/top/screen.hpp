// A terminal, taken over for as long as this object lives.
#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater::cli {

class Screen {
public:
    Screen();
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    static Result<> draw(const std::vector<std::string>& lines);

    // Waits out the time, or less if a key is pressed or the window resized. False means stop:
    // q, Ctrl-C or a signal to end.
    [[nodiscard]] bool wait(Milliseconds time) const;

private:
    std::optional<termios> keyboard_;  // as it was found, if stdin is a terminal
};

}  // namespace highwater::cli
