// Distributions ship fmt only as a shared library. Its headers hold the same functions, and this
// file is compiled so that all of them are kept.
#define FMT_HEADER_ONLY
#include <fmt/format.h>
