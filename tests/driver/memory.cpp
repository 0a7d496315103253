// Linear memory: device, pinned, and exportable.
#include "driver.h"

static int64_t used_memory;
static auto& allocations = *new std::map<Address, size_t>;
using Ranges = std::map<char*, size_t>;
static auto& pinned = *new Ranges;
static auto& reachable = *new Ranges;
// The device of each reachable range.
static auto& devices = *new std::map<char*, int>;

static void add_reachable(char* start, size_t bytes) { reachable[start] = bytes, devices[start] = current_context ? current_context->device : 0; }

static bool contains(const Ranges& ranges, char* address, size_t bytes) {
    auto after = ranges.upper_bound(address);
    if (after == ranges.begin()) return false;
    auto [start, size] = *std::prev(after);
    return bytes <= size && size_t(address - start) <= size - bytes;
}

bool is_pinned(char* address) { return contains(pinned, address, 1); }
bool is_device_memory(char* address, size_t bytes) { return contains(reachable, address, bytes); }

bool reserve_memory(int64_t bytes) {
    if (bytes > 0 && bytes > setting("memory") - used_memory) return false;
    used_memory += bytes;
    return true;
}

char* new_pages(size_t bytes) {
    char* pages = reserve_addresses(bytes + 4096);
    commit_pages(pages, bytes);
    add_reachable(pages, bytes);
    return (char*)memset(pages, 0xcd, bytes);
}

void retire_pages(void* pages, size_t bytes) { reachable.erase((char*)pages), devices.erase((char*)pages), discard_pages((char*)pages, bytes); }

// An address that the driver does not know is no error: its attributes are 0.
EXPORT int cuPointerGetAttributes(unsigned count, const unsigned* names, void** values, char* address) {
    ENTER_CONTEXT;
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL = 9, RANGE_START = 11, RANGE_SIZE = 12 };
    char* start = is_device_memory(address, 1) ? std::prev(reachable.upper_bound(address))->first : nullptr;
    for (unsigned i = 0; i < count; i++) switch (names[i]) {
        case MEMORY_TYPE: *(unsigned*)values[i] = !start ? 0 : is_pinned(address) ? 1 : 2; break;
        case IS_MANAGED: *(unsigned*)values[i] = 0; break;
        case DEVICE_ORDINAL: *(int*)values[i] = start ? devices[start] : 0; break;
        case RANGE_START: *(char**)values[i] = start; break;
        case RANGE_SIZE: *(size_t*)values[i] = start ? reachable[start] : 0; break;
        default: return 1;
    }
    return 0;
}

EXPORT int cuMemGetInfo_v2(size_t* free, size_t* total) {
    ENTER_CONTEXT;
    *total = setting("memory"), *free = std::max<int64_t>(0, setting("memory") - used_memory);
    return 0;
}

static int allocate(Address* address, size_t bytes) {
    if ((int64_t)bytes < 0 || !reserve_memory(bytes)) return 2;
    allocations[*address = (Address)new_pages(bytes)] = bytes;
    live_objects++;
    return 0;
}

static size_t forget(Address address) {
    size_t bytes = allocations.at(address);
    allocations.erase(address), reserve_memory(-bytes), live_objects--;
    return bytes;
}

EXPORT int cuMemAlloc_v2(Address* address, size_t bytes) { ENTER_CONTEXT; return allocate(address, bytes); }
EXPORT int cuMemAllocPitch_v2(Address* address, size_t* pitch, size_t row_bytes, size_t rows, unsigned) {
    ENTER_CONTEXT;
    *pitch = (row_bytes + 511) / 512 * 512;
    return allocate(address, *pitch * rows);
}
EXPORT int cuMemAllocAsync(Address* address, size_t bytes, Stream*) { ENTER_CONTEXT; return allocate(address, bytes); }
EXPORT int cuMemFree_v2(Address address) { ENTER_CONTEXT; TRY(drain_context()); retire_pages((void*)address, forget(address)); return 0; }
EXPORT int cuMemFreeAsync(Address address, Stream* stream) {
    ENTER;
    return enqueue(stream, [address, bytes = forget(address)] { retire_pages((void*)address, bytes); });
}

EXPORT int cuMemHostAlloc(char** host, size_t bytes, unsigned) { ENTER_CONTEXT; pinned[*host = new_pages(bytes)] = bytes; live_objects++; return 0; }
EXPORT int cuMemFreeHost(char* host) {
    ENTER;
    TRY(drain_context());
    retire_pages(host, pinned.at(host)), pinned.erase(host), live_objects--;
    return 0;
}

EXPORT int cuMemHostRegister_v2(char* host, size_t bytes, unsigned) {
    ENTER_CONTEXT;
    if (is_pinned(host)) return 712;
    pinned[host] = bytes, add_reachable(host, bytes), live_objects++;
    return 0;
}
EXPORT int cuMemHostUnregister(char* host) {
    ENTER_CONTEXT;
    if (!pinned.erase(host)) return 713;
    reachable.erase(host), devices.erase(host), live_objects--;
    return 0;
}
EXPORT int cuMemHostGetDevicePointer_v2(char** device, char* host, unsigned) { ENTER_CONTEXT; *device = host; return is_pinned(host) ? 0 : 1; }

EXPORT int cuMemsetD8Async(char* target, unsigned char value, size_t bytes, Stream* stream) {
    ENTER_CONTEXT;
    return enqueue(stream, [=] { memset(target, value, bytes); });
}
EXPORT int cuMemcpyDtoDAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
    ENTER_CONTEXT;
    return enqueue(stream, [=] { memmove(target, source, bytes); });
}

// Copies with pageable memory have read or written it by the time they return.
EXPORT int cuMemcpyHtoDAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
    ENTER_CONTEXT;
    if (is_pinned(source)) return enqueue(stream, [=] { memcpy(target, source, bytes); });
    return enqueue(stream, [target, data = std::string(source, bytes)] { memcpy(target, data.data(), data.size()); });
}
EXPORT int cuMemcpyDtoHAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
    ENTER_CONTEXT;
    TRY(enqueue(stream, [=] { memcpy(target, source, bytes); }));
    return is_pinned(target) ? 0 : drain(stream);
}

EXPORT int cuIpcGetMemHandle(char* handle, Address address) {
    ENTER_CONTEXT;
    if (!allocations.count(address)) return 1;
    memcpy(memset(handle, 0, 64), &address, sizeof address);
    return 0;
}

struct Physical { Shareable memory; size_t bytes; };
struct Properties { int kind, handle_types, location[2]; void* security_attributes; };
const size_t GRANULARITY = 64 << 10;

EXPORT int cuMemGetAllocationGranularity(size_t* bytes, void*, int) { ENTER; *bytes = GRANULARITY; return 0; }

static int check_properties(const Properties& properties) {
    const int HOST_NODE = 3;
    if (properties.location[0] == HOST_NODE && setting("no_host_nodes")) return 1;
    if (properties.handle_types & ~SHAREABLE_TYPE) return 801;
    bool needs_attributes = properties.handle_types && NEEDS_SECURITY_ATTRIBUTES;
    return needs_attributes == bool(properties.security_attributes) ? 0 : 1;
}

EXPORT int cuMemCreate(Physical** handle, size_t bytes, const Properties* properties, uint64_t) {
    ENTER_CONTEXT;
    // The test driver's own tests give no properties.
    if (properties) TRY(check_properties(*properties));
    if (bytes % GRANULARITY) return 1;
    if (!reserve_memory(bytes)) return 2;
    Shareable memory = new_shareable(bytes, '\xcd');
    // The real driver, too, calls a shortage of descriptors "out of memory".
    if (memory < 0) return reserve_memory(-bytes), 2;
    *handle = new Physical{memory, bytes};
    live_objects++;
    return 0;
}

EXPORT int cuMemImportFromShareableHandle(Physical** handle, Shareable memory, int type) {
    ENTER_CONTEXT;
    size_t bytes = shareable_size(memory);
    if (type != SHAREABLE_TYPE || !bytes) return 1;
    Shareable own = copy_shareable(memory);
    if (own < 0) return 304;
    *handle = new Physical{own, bytes};
    used_memory += bytes, live_objects++;
    return 0;
}

EXPORT int cuMemExportToShareableHandle(void* place, Physical* handle, int type, uint64_t) {
    ENTER;
    if (type != SHAREABLE_TYPE) return 1;
    return export_shareable(handle->memory, place) ? 0 : 2;
}
EXPORT int cuMemRelease(Physical* handle) {
    ENTER;
    close_shareable(handle->memory), reserve_memory(-handle->bytes), live_objects--;
    delete handle;
    return 0;
}

EXPORT int cuMemAddressReserve(char** address, size_t bytes, size_t, Address, uint64_t) {
    ENTER;
    if (bytes % GRANULARITY || !(*address = reserve_addresses(bytes))) return 1;
    live_objects++;
    return 0;
}
EXPORT int cuMemAddressFree(void*, size_t) { ENTER; live_objects--; return 0; }
EXPORT int cuMemMap(void* address, size_t bytes, size_t, Physical* handle, uint64_t) {
    ENTER;
    if (bytes != handle->bytes) return 801;
    map_shareable(handle->memory, (char*)address, bytes);
    add_reachable((char*)address, bytes), live_objects++;
    return 0;
}
EXPORT int cuMemUnmap(void* address, size_t bytes) { ENTER; retire_pages(address, bytes); live_objects--; return 0; }
EXPORT int cuMemSetAccess(void* address, size_t bytes, const unsigned* access, size_t) {
    ENTER;
    return protect_pages((char*)address, bytes, access[2] == 3 ? Access::READ_WRITE : Access::READ) ? 0 : 1;
}
