// What the parts of the test driver share.
#pragma once
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common.h"
#include "device.h"

// Opens every driver call: takes the one lock, counts the call, and fails it if a test said so.
#define ENTER std::lock_guard guard(driver_lock()); if (int code = on_call(__func__)) return code
#define ENTER_CONTEXT ENTER; if (!current_context) return 201

using Address = uint64_t;
struct Context { int device; };
struct Stream;

std::recursive_mutex& driver_lock();
int on_call(const char* name);
long setting(const std::string& name);
extern thread_local Context* current_context;
extern long live_objects;

// Work runs only when something waits for it.
void enqueue(Stream* stream, std::function<void()> work);
void drain(Stream* stream);

// Fresh memory holds rubbish; memory that was given up faults for ever.
char* new_pages(size_t bytes);
void retire_pages(void* pages, size_t bytes);
bool reserve_memory(long bytes);

std::shared_ptr<Array> new_array(size_t width, size_t height, size_t depth, unsigned format, unsigned channels);
void retire_array(Array* array);
void gl_uuid(unsigned char* uuid);
