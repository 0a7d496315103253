// The queues behind streams, for the parts that add work to them or wait for it.
#pragma once
#include <condition_variable>
#include <deque>
#include <thread>

#include "driver.h"

// A stream's first `position` pieces of work.
struct Point { std::shared_ptr<Stream> stream; uint64_t position; };
using Points = std::vector<Point>;

struct Work {
    // A hold lasts until a test releases it, and a callback until the driver's thread has run it.
    enum Kind { DEVICE, HOLD, CALLBACK } kind = DEVICE;
    std::function<void()> run;
    Points after;
    std::function<void(int)> callback;
    // The error that cancelled it.
    int error = 0;
};

struct Capture {
    Stream* origin;
    std::thread::id thread;
    int mode;
    bool is_spoiled = false, has_ended = false;
    std::vector<Work> work;
};

struct Stream {
    Context* context;
    // A blocking stream is ordered with its context's legacy stream.
    enum Kind { LEGACY, BLOCKING, NON_BLOCKING } kind;
    uint64_t id;
    std::deque<Work> work;
    uint64_t queued = 0, done = 0;
    int queries = 0;
    bool destroyed = false;
    std::shared_ptr<Capture> capture;
};
using Streams = std::vector<std::shared_ptr<Stream>>;

// queues.cpp
// A handle is only a number, which `find_stream` resolves.
Stream* new_stream(Stream::Kind kind);
std::shared_ptr<Stream> find_stream(Stream* handle);
Streams all_streams();
int add_work(Stream* handle, Work work);
// The end of the stream's work, and of all that CUDA orders before it.
Point mark(Stream* handle);
Points mark_context(Context* context);
bool has_passed(const Points& points);
// Runs what it can, and says whether it got there.
bool advance(const Points& points);
int wait_for(const Points& points);
// Blocks while any stream of the current context is held.
void wait_for_holds();
void reset_queues();
// Notified when a hold or a callback is added or ends.
std::condition_variable_any& progress();

// callbacks.cpp
extern thread_local bool is_in_callback;
void schedule_callback(Point point);

// capture.cpp
int check_unsafe_call();
// Fails if using the stream would break a capture, or if its own is broken.
int check_stream_use(Stream& stream);
int spoil(Capture& capture, int code);
int spoil_captures(Context* context);
void reset_captures();
