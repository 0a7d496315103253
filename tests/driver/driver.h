// What the parts of the test driver share.
#pragma once
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common.h"
#include "device.h"
#include "os.h"

// Returns the code of a step that failed.
#define TRY(step) if (int code = (step)) return code
// Opens every driver call: takes the one lock, counts the call, and fails it if a test or a rule says so.
#define ENTER std::lock_guard guard(driver_lock()); TRY(on_call(__func__))
#define ENTER_CONTEXT ENTER; if (!current_context) return 201

using Address = uint64_t;
// After a kernel has faulted, `error` is what every call gives.
struct Context { int device, error = 0; bool is_destroyed = false; };
struct Stream;

std::recursive_mutex& driver_lock();
int on_call(const char* name);
int64_t setting(const std::string& name);
extern thread_local Context* current_context;
extern int64_t live_objects;

// Work runs only when something waits for it. A wait may give up the lock for a while.
int enqueue(Stream* stream, std::function<void()> work);
int drain(Stream* stream);
int drain_context();
Context* context_of(Stream* stream);
// For a call that cannot be part of a graph.
int refuse_capture(Stream* stream);

// Fresh memory holds rubbish; memory that was given up faults for ever.
char* new_pages(size_t bytes);
void retire_pages(void* pages, size_t bytes);
bool reserve_memory(int64_t bytes);
bool is_pinned(char* address);
// Whether the range lies inside one allocation or mapping, pinned ones included.
bool is_device_memory(char* address, size_t bytes);

void gl_uuid(unsigned char* uuid);
