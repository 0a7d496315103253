// Work runs as late as CUDA's rules allow, so a missing wait shows.
#include <algorithm>

#include "streams.h"

static auto& streams = *new std::map<Stream*, std::shared_ptr<Stream>>;
static int64_t blocked_calls, resets;

std::condition_variable_any& progress() { static auto& condition = *new std::condition_variable_any; return condition; }

// Like the real driver, it gives out a destroyed stream's handle while that stream still has work.
Stream* new_stream(Stream::Kind kind) {
    static uint64_t count;
    Stream* fresh = (Stream*)(++count << 16);
    streams[fresh] = std::make_shared<Stream>(Stream{current_context, kind, count});
    for (auto& [handle, stream] : streams)
        if (stream->destroyed && !stream->work.empty()) return std::swap(stream, streams[fresh]), handle;
    return fresh;
}

// Handles 0 and 1 are the current context's legacy stream, and 2 is this thread's own stream in it.
std::shared_ptr<Stream> find_stream(Stream* handle) {
    static auto& legacy = *new std::map<Context*, Stream*>;
    static auto& per_thread = *new std::map<std::pair<Context*, int64_t>, Stream*>;
    static int64_t threads;
    static thread_local int64_t thread = ++threads;
    if ((uintptr_t)handle <= 2) {
        bool is_legacy = (uintptr_t)handle < 2;
        Stream*& known = is_legacy ? legacy[current_context] : per_thread[{current_context, thread}];
        if (!known) known = new_stream(is_legacy ? Stream::LEGACY : Stream::BLOCKING);
        handle = known;
    }
    if (!streams.count(handle) || streams[handle]->destroyed) misuse("a stream was used after it was destroyed");
    return streams[handle];
}

Context* context_of(Stream* handle) { return find_stream(handle)->context; }

Streams all_streams() {
    Streams all;
    for (auto entry = streams.begin(); entry != streams.end();) {
        if (entry->second->destroyed && entry->second->work.empty()) entry = streams.erase(entry);
        else all.push_back(entry++->second);
    }
    return all;
}

// The legacy stream and the blocking streams of a context wait for each other.
static Points implicit_waits(const Stream& stream) {
    Points points;
    if (stream.kind == Stream::NON_BLOCKING) return points;
    for (auto& other : all_streams())
        if (other->context == stream.context && other->kind != stream.kind && other->kind != Stream::NON_BLOCKING && !other->work.empty())
            points.push_back({other, other->queued});
    return points;
}

int add_work(Stream* handle, Work work) {
    auto stream = find_stream(handle);
    TRY(check_stream_use(*stream));
    if (stream->capture) return stream->capture->work.push_back(std::move(work)), 0;
    for (auto& point : implicit_waits(*stream)) work.after.push_back(point);
    if (work.kind == Work::CALLBACK) schedule_callback({stream, stream->queued});
    stream->work.push_back(std::move(work));
    stream->queued++;
    return 0;
}

int enqueue(Stream* handle, std::function<void()> work) { return add_work(handle, {Work::DEVICE, std::move(work)}); }

Point mark(Stream* handle) {
    auto stream = find_stream(handle);
    if (!implicit_waits(*stream).empty()) add_work(handle, {});
    return {stream, stream->queued};
}

Points mark_context(Context* context) {
    Points points;
    for (auto& stream : all_streams())
        if (stream->context == context) points.push_back({stream, stream->queued});
    return points;
}

bool has_passed(const Points& points) {
    return std::all_of(points.begin(), points.end(), [](auto& point) { return point.stream->done >= point.position; });
}

// What stands in the way, or DEVICE if nothing does.
static Work::Kind run_until(const Points& points) {
    for (auto& [stream, position] : points)
        while (stream->done < position) {
            Work& next = stream->work.front();
            if (auto obstacle = run_until(next.after)) return obstacle;
            if (next.kind != Work::DEVICE) return next.kind;
            if (next.run && !next.error) next.run();
            stream->work.pop_front();
            stream->done++;
        }
    return Work::DEVICE;
}

bool advance(const Points& points) { return run_until(points) == Work::DEVICE; }

int wait_for(const Points& points) {
    bool was_held = false;
    while (auto obstacle = run_until(points)) {
        if (obstacle == Work::HOLD && !std::exchange(was_held, true)) blocked_calls++;
        progress().wait(driver_lock());
    }
    for (auto& point : points) TRY(point.stream->context ? point.stream->context->error : 0);
    return 0;
}

int drain(Stream* handle) {
    TRY(refuse_capture(handle));
    return wait_for({mark(handle)});
}

int drain_context() { return wait_for(mark_context(current_context)); }

static auto& holds = *new std::vector<std::pair<Context*, Work*>>;

void wait_for_holds() {
    auto is_held = [] { return std::any_of(holds.begin(), holds.end(), [](auto& hold) { return hold.first == current_context; }); };
    blocked_calls += is_held();
    while (is_held()) progress().wait(driver_lock());
}

// Of one context, or of all if it is null.
static void release_holds(Context* context) {
    for (auto& hold : std::exchange(holds, {})) {
        if (!context || hold.first == context) hold.second->kind = Work::DEVICE;
        else holds.push_back(hold);
    }
    progress().notify_all();
}

// Stands for a kernel that runs until it is released.
EXPORT void testdriver_hold(Stream* handle) {
    std::lock_guard guard(driver_lock());
    auto stream = find_stream(handle);
    if (stream->capture || add_work(handle, {Work::HOLD})) misuse("a stream cannot be held during a capture");
    holds.push_back({stream->context, &stream->work.back()});
}
EXPORT void testdriver_release() { std::lock_guard guard(driver_lock()); release_holds(nullptr); }
EXPORT int64_t testdriver_blocked_calls() { std::lock_guard guard(driver_lock()); return blocked_calls; }

// Stands for a kernel that faults, which ends all the work in its context.
EXPORT void testdriver_fault(Stream* handle) {
    std::lock_guard guard(driver_lock());
    enqueue(handle, [context = find_stream(handle)->context, queued_after = resets] {
        if (queued_after != resets) return;
        context->error = 700;
        for (auto& point : mark_context(context))
            for (auto& work : point.stream->work) work.error = context->error;
        release_holds(context);
    });
}

void reset_queues() {
    for (auto& stream : all_streams())
        if (stream->context) stream->context->error = 0;
    release_holds(nullptr);
    blocked_calls = 0, resets++;
}
