// Streams, events and launches. Work runs as late as CUDA's rules allow, so a missing wait shows.
#include <chrono>
#include <condition_variable>
#include <deque>
#include <thread>

#include "driver.h"

struct Stream {
    std::deque<std::function<void()>> work;
    uint64_t queued = 0, done = 0;
    bool destroyed = false;
};

struct Point { std::shared_ptr<Stream> stream; uint64_t position; };
struct Event { std::vector<Point> points; int queries = 0; };

static auto& streams = *new std::map<Stream*, std::shared_ptr<Stream>>;

static std::shared_ptr<Stream> find(Stream* handle) {
    // The default and per-thread streams have small numbers for handles.
    if ((uintptr_t)handle <= 2 && !streams.count(handle)) streams[handle] = std::make_shared<Stream>();
    if (!streams.count(handle) || streams[handle]->destroyed) abort();
    return streams[handle];
}

static void reach(const Point& point) {
    for (Stream& stream = *point.stream; stream.done < point.position;) {
        auto work = std::move(stream.work.front());
        stream.work.pop_front();
        work();
        stream.done++;
    }
}

static Point end_of(std::shared_ptr<Stream> stream) { return {stream, stream->queued}; }

static std::vector<Point> end_of_all() {
    std::vector<Point> points;
    for (auto entry = streams.begin(); entry != streams.end();) {
        points.push_back(end_of(entry->second));
        entry = entry->second->destroyed && entry->second->work.empty() ? streams.erase(entry) : std::next(entry);
    }
    return points;
}

void enqueue(Stream* handle, std::function<void()> work) {
    auto stream = find(handle);
    stream->work.push_back(std::move(work));
    stream->queued++;
}

void drain(Stream* handle) { reach(end_of(find(handle))); }

EXPORT int cuStreamCreate(Stream** handle, unsigned) {
    ENTER_CONTEXT;
    auto stream = std::make_shared<Stream>();
    streams[*handle = stream.get()] = stream;
    live_objects++;
    return 0;
}
EXPORT int cuStreamDestroy_v2(Stream* handle) { ENTER; find(handle)->destroyed = true; live_objects--; return 0; }
EXPORT int cuStreamSynchronize(Stream* handle) { ENTER_CONTEXT; drain(handle); return 0; }
EXPORT int cuCtxSynchronize() { ENTER_CONTEXT; for (auto& point : end_of_all()) reach(point); return 0; }

EXPORT int cuEventCreate(Event** event, unsigned) { ENTER_CONTEXT; *event = new Event; live_objects++; return 0; }
EXPORT int cuEventDestroy_v2(Event* event) { ENTER; delete event; live_objects--; return 0; }
EXPORT int cuEventRecord(Event* event, Stream* handle) { ENTER_CONTEXT; *event = {{end_of(find(handle))}}; return 0; }
EXPORT int cuCtxRecordEvent(Context*, Event* event) { ENTER; *event = {end_of_all()}; return 0; }
EXPORT int cuEventSynchronize(Event* event) { ENTER; for (auto& point : event->points) reach(point); return 0; }

// Work that is only polled for finishes at the third asking.
EXPORT int cuEventQuery(Event* event) {
    ENTER;
    for (auto& point : event->points) {
        if (point.stream->done < point.position && ++event->queries < 3) return 600;
        reach(point);
    }
    return 0;
}

EXPORT int cuStreamWaitEvent(Stream* handle, Event* event, unsigned) {
    ENTER_CONTEXT;
    enqueue(handle, [points = event->points] { for (auto& point : points) reach(point); });
    return 0;
}

// Host functions run on the driver's own thread, as they really do.
EXPORT int cuLaunchHostFunc(Stream* handle, void (*function)(void*), void* data) {
    ENTER_CONTEXT;
    static auto& waiting = *new std::deque<std::pair<Point, std::function<void()>>>;
    static auto& arrived = *new std::condition_variable_any;
    static std::once_flag started;
    std::call_once(started, [] {
        std::thread([] {
            for (std::unique_lock lock(driver_lock());; lock.lock()) {
                arrived.wait(lock, [] { return !waiting.empty(); });
                auto [point, call] = waiting.front();
                waiting.pop_front();
                lock.unlock();
                std::this_thread::sleep_for(std::chrono::microseconds(100));
                lock.lock();
                reach(point);
                lock.unlock();
                call();
            }
        }).detach();
    });
    waiting.push_back({end_of(find(handle)), [=] { function(data); }});
    arrived.notify_one();
    return 0;
}

Index threadIdx, blockIdx, blockDim, gridDim;

static std::map<std::string, Kernel>& kernels() { static auto& all = *new std::map<std::string, Kernel>; return all; }
bool list_kernel(const char* name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

EXPORT int cuModuleLoadData(std::string** module, const char* ptx) { ENTER_CONTEXT; *module = new std::string(ptx); live_objects++; return 0; }
EXPORT int cuModuleUnload(std::string* module) { ENTER; delete module; live_objects--; return 0; }
EXPORT int cuModuleGetFunction(Kernel** function, std::string* module, const char* name) {
    ENTER;
    if (module->find(".entry " + std::string(name) + "(") == module->npos || !kernels().count(name)) return 500;
    *function = &kernels()[name];
    return 0;
}

template <class F> static void each(Index& index, Index size, F body) {
    for (index.z = 0; index.z < size.z; index.z++)
        for (index.y = 0; index.y < size.y; index.y++)
            for (index.x = 0; index.x < size.x; index.x++) body();
}

EXPORT int cuLaunchKernel(Kernel* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned, Stream* handle, void** arguments, void**) {
    ENTER_CONTEXT;
    if (!gx || !gy || !gz || gy > 65535 || gz > 65535 || bx * by * bz - 1 >= 1024) return 1;
    enqueue(handle, [=, thread = (*kernel)(arguments)] {
        gridDim = {gx, gy, gz}, blockDim = {bx, by, bz};
        each(blockIdx, gridDim, [&] { each(threadIdx, blockDim, thread); });
    });
    return 0;
}
