// The calls on streams and events.
#include "streams.h"

struct Event {
    // It is recorded only in this context, though a stream of any can wait for it.
    Context* context;
    Points points;
    // Set if it was last recorded during a capture.
    std::shared_ptr<Capture> capture;
    int queries = 0;
};

// Work that is only polled for finishes at the third asking.
static int poll(const Points& points, int& queries) {
    if (!has_passed(points) && ++queries < 3) return 600;
    queries = 0;
    return advance(points) ? wait_for(points) : 600;
}

EXPORT int cuStreamCreate(Stream** handle, unsigned flags) {
    ENTER_CONTEXT;
    *handle = new_stream(flags & 1 ? Stream::NON_BLOCKING : Stream::BLOCKING);
    live_objects++;
    return 0;
}
EXPORT int cuStreamCreateWithPriority(Stream** handle, unsigned flags, int) { return cuStreamCreate(handle, flags); }
EXPORT int cuStreamDestroy_v2(Stream* handle) { ENTER; find_stream(handle)->destroyed = true; live_objects--; return 0; }
EXPORT int cuStreamGetId(Stream* handle, uint64_t* id) { ENTER_CONTEXT; *id = find_stream(handle)->id; return 0; }
EXPORT int cuStreamSynchronize(Stream* handle) { ENTER_CONTEXT; return drain(handle); }
EXPORT int cuStreamQuery(Stream* handle) {
    ENTER_CONTEXT;
    TRY(refuse_capture(handle));
    return poll({mark(handle)}, find_stream(handle)->queries);
}
EXPORT int cuCtxSynchronize() { ENTER_CONTEXT; TRY(spoil_captures(current_context)); return drain_context(); }

EXPORT int cuEventCreate(Event** event, unsigned) { ENTER_CONTEXT; *event = new Event{current_context}; live_objects++; return 0; }
EXPORT int cuEventDestroy_v2(Event* event) { ENTER; delete event; live_objects--; return 0; }

EXPORT int cuEventRecord(Event* event, Stream* handle) {
    ENTER_CONTEXT;
    auto stream = find_stream(handle);
    if (stream->context != event->context) return 400;
    TRY(check_stream_use(*stream));
    *event = stream->capture ? Event{event->context, {}, stream->capture} : Event{event->context, {mark(handle)}};
    return 0;
}

EXPORT int cuCtxRecordEvent(Context* context, Event* event) {
    ENTER;
    if (context != event->context) return 400;
    TRY(spoil_captures(context));
    *event = {context, mark_context(context)};
    return 0;
}

// The points are copied, because another thread may record the event again during the wait.
EXPORT int cuEventSynchronize(Event* event) { ENTER; return event->capture ? spoil(*event->capture, 907) : wait_for(Points(event->points)); }
EXPORT int cuEventQuery(Event* event) { ENTER; return event->capture ? spoil(*event->capture, 907) : poll(event->points, event->queries); }

// A wait for a captured event brings the stream into that capture. No other wait may cross a capture's edge.
EXPORT int cuStreamWaitEvent(Stream* handle, Event* event, unsigned) {
    ENTER_CONTEXT;
    auto stream = find_stream(handle);
    TRY(check_stream_use(*stream));
    if (event->capture && event->capture->has_ended) return 1;
    if (event->capture && stream->kind == Stream::LEGACY) return spoil(*event->capture, 906);
    if (event->capture && !stream->capture) stream->capture = event->capture;
    if (stream->capture != event->capture && (event->capture || !event->points.empty())) return spoil(*stream->capture, 905);
    return add_work(handle, {Work::DEVICE, nullptr, event->points});
}
