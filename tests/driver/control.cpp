// Devices and contexts, and the calls through which a test steers the driver.
#include <set>

#include "streams.h"

thread_local Context* current_context;
int64_t live_objects;

// Never destroyed: other threads may call in while the process exits.
std::recursive_mutex& driver_lock() { static auto& lock = *new std::recursive_mutex; return lock; }
static auto& calls = *new std::map<std::string, int64_t>;
static auto& settings = *new std::map<std::string, int64_t>;
static struct { const char* name; int64_t skip, times; int code; const char* failed; } fault;

// A failed release can only leak, and these two are asked around every release.
static bool is_release(const std::string& name) {
    for (auto part : {"Destroy", "Free", "Release", "Unload", "cuMemUnmap", "Unregister", "CtxGetCurrent", "CtxSetCurrent", "GetError"})
        if (name.find(part) != name.npos) return true;
    return false;
}

static int injected_failure(const char* name) {
    if (fault.times == 0 || (*fault.name ? strcmp(fault.name, name) != 0 : is_release(name))) return 0;
    if (setting("no_failures") || fault.skip-- > 0) return 0;
    fault.times--;
    fault.failed = name;
    return fault.code;
}

// Calls that work on no context, so that a fault does not touch them.
static bool survives_faults(const std::string& name) {
    for (auto start : {"cuInit", "cuDriver", "cuDevice", "cuThread", "cuCtxGetCurrent", "cuCtxSetCurrent", "cuCtxCreate", "cuCtxDestroy"})
        if (name.rfind(start, 0) == 0) return true;
    return false;
}

// CUDA does not list its "potentially unsafe" calls, so this takes all that wait, ask, allocate or free.
static bool is_unsafe_in_capture(const std::string& name) {
    if (name.find("Async") != name.npos) return false;
    for (auto part : {"Query", "Synchronize", "cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "cuMemCreate", "cuMemRelease", "cuMemMap", "cuMemUnmap",
                      "cuMemSetAccess", "cuMemImport", "ExternalMemory", "Array3DCreate", "ArrayCreate", "ArrayDestroy", "ObjectCreate", "ObjectDestroy",
                      "cuModuleLoad", "cuModuleUnload", "GLRegister", "Unregister", "MapResources", "UnmapResources"})
        if (name.find(part) != name.npos) return true;
    return false;
}

// These can wait for running kernels, although only the first two promise to.
static auto& waiting_releases = *new std::set<std::string>{
    "cuMemFree_v2", "cuMemFreeHost", "cuMemHostUnregister", "cuMemUnmap", "cuArrayDestroy", "cuMipmappedArrayDestroy", "cuDestroyExternalMemory",
    "cuModuleUnload", "cuGraphicsUnregisterResource"};
static int64_t waits;

int on_call(const char* call) {
    if (is_in_callback) misuse(("a stream callback called " + std::string(call)).c_str());
    std::string name = call;
    calls[name]++;
    TRY(injected_failure(call));
    if (current_context && current_context->error && !survives_faults(name)) return current_context->error;
    if (is_unsafe_in_capture(name)) TRY(check_unsafe_call());
    waits += waiting_releases.count(name) || name.find("Synchronize") != name.npos;
    if (waiting_releases.count(name)) wait_for_holds();
    return 0;
}

int64_t setting(const std::string& name) {
    if (settings.count(name)) return settings[name];
    if (name == "compute_capability") return 90;
    return name == "devices" ? 1 : name == "memory" ? int64_t(8) << 30 : 0;
}

// After `skip` calls of `name` (any call, if empty), the next `times` fail with `code`.
EXPORT void testdriver_fail(const char* name, int64_t skip, int64_t times, int code) {
    std::lock_guard guard(driver_lock());
    fault = {name, skip, times, code, nullptr};
}
EXPORT const char* testdriver_failed_call() { std::lock_guard guard(driver_lock()); return fault.failed; }
EXPORT int64_t testdriver_calls(const char* name) { std::lock_guard guard(driver_lock()); return calls[name]; }
EXPORT int64_t testdriver_waits() { std::lock_guard guard(driver_lock()); return waits; }
EXPORT int64_t testdriver_live_objects() { std::lock_guard guard(driver_lock()); return live_objects; }
// tests/support/driver.rs lists the settings.
EXPORT void testdriver_set(const char* name, int64_t value) { std::lock_guard guard(driver_lock()); settings[name] = value; }
EXPORT int64_t testdriver_setting(const char* name) { std::lock_guard guard(driver_lock()); return setting(name); }
EXPORT void testdriver_reset() {
    std::lock_guard guard(driver_lock());
    fault = {}, calls.clear(), settings.clear(), waits = 0;
    reset_queues(), reset_captures();
}

EXPORT int cuInit(unsigned) { ENTER; return setting("devices") ? 0 : 100; }
EXPORT int cuDriverGetVersion(int* version) { ENTER; *version = 13000; return 0; }
EXPORT int cuGetErrorString(int code, const char** text) {
    *text = code == 500 ? "the test driver has no such kernel; see \"Your own kernels\" in docs/testing.md" : "test driver error";
    return 0;
}
EXPORT int cuGetErrorName(int code, const char** text) { return cuGetErrorString(code, text); }
EXPORT int cuDeviceGetCount(int* count) { ENTER; *count = setting("devices"); return 0; }
EXPORT int cuDeviceGet(int* device, int ordinal) { ENTER; *device = ordinal; return ordinal < setting("devices") ? 0 : 101; }
EXPORT int cuDeviceGetAttribute(int* value, int attribute, int) {
    ENTER;
    enum { TCC_DRIVER = 35, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    switch (attribute) {
        case TCC_DRIVER: *value = setting("tcc"); break;
        case CAPABILITY_MAJOR: *value = setting("compute_capability") / 10; break;
        case CAPABILITY_MINOR: *value = setting("compute_capability") % 10; break;
        default: *value = 1;
    }
    return 0;
}
EXPORT int cuDeviceGetName(char* name, int capacity, int device) {
    ENTER;
    snprintf(name, capacity, "Simulated GPU %d (test driver)", device);
    return 0;
}

// The device that "drives" GL has Mesa's UUID.
static void device_uuid(unsigned char* uuid, int device) {
    memset(uuid, 0xa0 + device, 16);
    if (device == setting("gl_device")) gl_uuid(uuid);
}
EXPORT int cuDeviceGetUuid(unsigned char* uuid, int device) { ENTER; device_uuid(uuid, device); return 0; }
// Only this version tells the MIG instances of one GPU apart.
EXPORT int cuDeviceGetUuid_v2(unsigned char* uuid, int device) { ENTER; device_uuid(uuid, device); uuid[15] ^= setting("mig"); return 0; }

EXPORT int cuDevicePrimaryCtxRetain(Context** context, int device) {
    ENTER;
    static Context primary[] = {{0}, {1}, {2}, {3}};
    *context = &primary[device];
    return 0;
}
EXPORT int cuDevicePrimaryCtxRelease_v2(int) { ENTER; return 0; }
EXPORT int cuCtxCreate_v4(Context** context, void*, unsigned, int device) { ENTER; *context = current_context = new Context{device}; return 0; }
EXPORT int cuCtxCreate_v2(Context** context, unsigned flags, int device) { return cuCtxCreate_v4(context, nullptr, flags, device); }
// Its streams still point to it, so it is never freed.
EXPORT int cuCtxDestroy_v2(Context* context) {
    ENTER;
    context->is_destroyed = true;
    if (current_context == context) current_context = nullptr;
    return 0;
}
EXPORT int cuCtxGetCurrent(Context** context) { ENTER; *context = current_context; return 0; }
EXPORT int cuCtxGetDevice(int* device) { ENTER_CONTEXT; *device = current_context->device; return 0; }
EXPORT int cuCtxSetCurrent(Context* context) {
    ENTER;
    if (context && context->is_destroyed) misuse("a context was made current after it was destroyed");
    current_context = context;
    return 0;
}
