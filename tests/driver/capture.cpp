// Graph capture, and the calls elsewhere in the process that spoil one.
#include "streams.h"

enum Mode { GLOBAL, THREAD_LOCAL, RELAXED };
using Graph = std::vector<Work>;

static thread_local int thread_mode = GLOBAL;
static auto& captures = *new std::map<Stream*, std::shared_ptr<Capture>>;

int spoil(Capture& capture, int code) { capture.is_spoiled = true; return code; }

int check_unsafe_call() {
    int code = 0;
    for (auto& [origin, capture] : captures) {
        bool is_own = capture->thread == std::this_thread::get_id();
        if (is_own ? capture->mode != RELAXED && thread_mode != RELAXED : capture->mode == GLOBAL && thread_mode == GLOBAL) code = spoil(*capture, 900);
    }
    return code;
}

int spoil_captures(Context* context) {
    int code = 0;
    for (auto& stream : all_streams())
        if (stream->capture && stream->context == context) code = spoil(*stream->capture, 900);
    return code;
}

// The captures that the legacy stream would have to wait for.
static std::vector<Capture*> blocking_captures(const Stream& legacy) {
    std::vector<Capture*> found;
    if (legacy.kind == Stream::LEGACY && !captures.empty())
        for (auto& stream : all_streams())
            if (stream->capture && stream->kind == Stream::BLOCKING && stream->context == legacy.context) found.push_back(stream->capture.get());
    return found;
}

int check_stream_use(Stream& stream) {
    int code = stream.capture && stream.capture->is_spoiled ? 901 : 0;
    for (Capture* capture : blocking_captures(stream)) code = spoil(*capture, 906);
    return code;
}

int refuse_capture(Stream* handle) {
    auto stream = find_stream(handle);
    return stream->capture ? spoil(*stream->capture, 900) : check_stream_use(*stream);
}

static void end(std::shared_ptr<Capture> capture) {
    capture->has_ended = true;
    captures.erase(capture->origin);
    for (auto& stream : all_streams())
        if (stream->capture == capture) stream->capture = nullptr;
}

void reset_captures() { while (!captures.empty()) end(captures.begin()->second); }

EXPORT int cuThreadExchangeStreamCaptureMode(int* mode) {
    ENTER;
    if (*mode < GLOBAL || *mode > RELAXED) return 1;
    std::swap(*mode, thread_mode);
    return 0;
}

EXPORT int cuStreamBeginCapture_v2(Stream* handle, int mode) {
    ENTER_CONTEXT;
    auto stream = find_stream(handle);
    if (stream->kind == Stream::LEGACY) return 900;
    if (stream->capture) return 401;
    captures[stream.get()] = stream->capture = std::make_shared<Capture>(Capture{stream.get(), std::this_thread::get_id(), mode});
    return 0;
}

EXPORT int cuStreamEndCapture(Stream* handle, Graph** graph) {
    ENTER_CONTEXT;
    auto stream = find_stream(handle);
    auto capture = stream->capture;
    *graph = nullptr;
    if (!capture) return 401;
    if (capture->origin != stream.get()) return spoil(*capture, 903);
    end(capture);
    if (capture->mode != RELAXED && capture->thread != std::this_thread::get_id()) return 908;
    if (capture->is_spoiled) return 901;
    *graph = new Graph(std::move(capture->work));
    live_objects++;
    return 0;
}

EXPORT int cuStreamIsCapturing(Stream* handle, int* status) {
    ENTER_CONTEXT;
    auto stream = find_stream(handle);
    *status = stream->capture ? 1 + stream->capture->is_spoiled : 0;
    return blocking_captures(*stream).empty() ? 0 : 906;
}

// A graph runs its work in the order of capture.
EXPORT int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, uint64_t) { ENTER_CONTEXT; *runnable = new Graph(*graph); live_objects++; return 0; }
EXPORT int cuGraphLaunch(Graph* runnable, Stream* handle) { ENTER_CONTEXT; for (auto& work : *runnable) TRY(add_work(handle, work)); return 0; }
EXPORT int cuGraphDestroy(Graph* graph) { ENTER; delete graph; live_objects--; return 0; }
EXPORT int cuGraphExecDestroy(Graph* runnable) { ENTER; delete runnable; live_objects--; return 0; }
