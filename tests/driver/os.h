// What the test driver needs from the operating system: os_linux.cpp and os_windows.cpp.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

enum class Access { NONE, READ, READ_WRITE };

// Addresses that fault until they are given pages, and that are never handed out again. Null if there are none.
char* reserve_addresses(size_t bytes);
void commit_pages(char* pages, size_t bytes);
bool protect_pages(char* pages, size_t bytes, Access access);
// Private or shared, they fault from now on.
void discard_pages(char* pages, size_t bytes);

// Memory that other processes can map: a memfd, or a section. A negative one stands for a failure.
using Shareable = intptr_t;
// CUDA's number for that kind of handle, and whether an allocation of that kind needs security attributes.
extern const int SHAREABLE_TYPE;
extern const bool NEEDS_SECURITY_ATTRIBUTES;
Shareable new_shareable(size_t bytes, char filling);
// Zero for anything else than such memory.
size_t shareable_size(Shareable memory);
Shareable copy_shareable(Shareable memory);
// Stores a copy for the caller in an `int`, or in a `HANDLE`.
bool export_shareable(Shareable memory, void* place);
// The pages fault until they are given access.
void map_shareable(Shareable memory, char* pages, size_t bytes);
void close_shareable(Shareable memory);

// Aborts if it cannot.
void load_library(const char* path);

// Runs `work` in a desktop context that shares the current one's objects. `helper` keeps that context for the next time.
void in_sharing_context(std::shared_ptr<void>& helper, const std::function<void()>& work);
// Runs `work` on another thread, in a context of its own.
void in_new_context(const std::function<void()>& work);
