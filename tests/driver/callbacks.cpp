// Host functions and callbacks. As on the real driver, one thread runs them all, each blocks its
// stream until it returns, and none may call CUDA.
#include <algorithm>
#include <chrono>

#include "streams.h"

thread_local bool is_in_callback;
// The work before each callback that has yet to run, oldest first.
static auto& waiting = *new std::deque<Point>;

static bool is_ready(const Point& point) { return advance({point}) && advance(point.stream->work.front().after); }

[[noreturn]] static void run_callbacks() {
    for (std::unique_lock lock(driver_lock());;) {
        while (waiting.empty()) progress().wait(lock);
        // The pause lets the caller get ahead of its own work.
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        lock.lock();
        auto next = std::find_if(waiting.begin(), waiting.end(), is_ready);
        for (; next == waiting.end(); next = std::find_if(waiting.begin(), waiting.end(), is_ready)) progress().wait(lock);
        Work& work = next->stream->work.front();
        auto stream = next->stream;
        int error = work.error;
        waiting.erase(next);

        lock.unlock();
        is_in_callback = true;
        work.callback(error);
        is_in_callback = false;
        lock.lock();
        stream->work.pop_front(), stream->done++;
        progress().notify_all();
    }
}

void schedule_callback(Point point) {
    static std::once_flag started;
    std::call_once(started, [] { std::thread(run_callbacks).detach(); });
    waiting.push_back(point);
    progress().notify_all();
}

// After a fault it never runs.
EXPORT int cuLaunchHostFunc(Stream* handle, void (*function)(void*), void* data) {
    ENTER_CONTEXT;
    return add_work(handle, {Work::CALLBACK, nullptr, {}, [=](int error) { if (!error) function(data); }});
}

// After a fault it runs, and is given the error.
EXPORT int cuStreamAddCallback(Stream* handle, void (*callback)(Stream*, int, void*), void* data, unsigned flags) {
    ENTER_CONTEXT;
    if (flags) return 1;
    TRY(refuse_capture(handle));
    return add_work(handle, {Work::CALLBACK, nullptr, {}, [=](int error) { callback(handle, error, data); }});
}
