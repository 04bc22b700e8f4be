#include "common/base/encoding.hpp"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "common/base/text_buffer.hpp"

namespace highwater {
namespace {

// iconv would need a module at run time, which the portable file cannot load.
Result<std::string> as_utf8(std::string_view bytes) {
    using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
    const char* const start = bytes.data();
    if (start == nullptr) return std::string();  // an empty view may point nowhere
    const std::size_t whole_units = bytes.size() / 2 * 2;
    rapidjson::MemoryStream raw(start, whole_units);
    rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> encoded(raw);
    if (encoded.GetType() == rapidjson::kUTF8) return std::string(bytes);

    TextBuffer buffer;
    bool valid = true;
    while (valid && encoded.Peek() != 0) valid = Transcoder::Transcode(encoded, buffer);
    std::string text(buffer.GetString(), buffer.GetSize());
    if (valid && raw.Tell() == whole_units) return text;
    return fail(fmt::format(
        "line {}: the file starts as UTF-16 or UTF-32, but is not text here; save it as UTF-8",
        1 + std::ranges::count(text, '\n')));
}

}  // namespace

Result<std::string> decoded_text(std::string_view bytes) {
    return as_utf8(bytes).map([](std::string text) {
        for (const char* end : {"\r\r\n", "\r\n", "\r"}) boost::replace_all(text, end, "\n");
        boost::replace_all(text, "\uFEFF", "");  // also in the middle, where two files were joined
        return text;
    });
}

}  // namespace highwater
