// A buffer for RapidJSON to write text into.
#pragma once

#include <rapidjson/stringbuffer.h>

#include <new>

namespace highwater {

// When memory runs out, RapidJSON's own allocator returns null, and its buffers write through that.
struct ThrowingAllocator : rapidjson::CrtAllocator {
    void* Realloc(void* block, std::size_t old_size, std::size_t size) {
        void* const moved = CrtAllocator::Realloc(block, old_size, size);
        if (moved == nullptr && size > 0) throw std::bad_alloc();
        return moved;
    }
};

using TextBuffer = rapidjson::GenericStringBuffer<rapidjson::UTF8<>, ThrowingAllocator>;

}  // namespace highwater
