// Text from a file as an editor or a spreadsheet saved it.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"

namespace highwater {

// Takes UTF-8, UTF-16 or UTF-32, with any line ends. Gives UTF-8 with "\n" and no byte order mark.
// Bytes of an 8-bit code page pass unchanged. An error starts with the line's number.
Result<std::string> decoded_text(std::string_view bytes);

}  // namespace highwater
