// os.h, with sections and WGL.
#ifdef _WIN32
#include <windows.h>

#include <map>
#include <string>
#include <thread>

#include "common.h"
#include "gl.h"
#include "os.h"

// Wine cannot map a section into a reservation, and is slow with many of them. So these addresses
// are not reserved: they lie far from all that Windows chooses by itself.
char* reserve_addresses(size_t bytes) {
    const size_t GRANULARITY = 64 << 10;
    static uintptr_t next = uintptr_t(1) << 44;
    if (bytes >> 40) return nullptr;
    return (char*)std::exchange(next, next + (bytes + GRANULARITY - 1) / GRANULARITY * GRANULARITY);
}

void commit_pages(char* pages, size_t bytes) {
    if (bytes && !VirtualAlloc(pages, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)) misuse("pages could not be committed");
}

bool protect_pages(char* pages, size_t bytes, Access access) {
    const DWORD protections[] = {PAGE_NOACCESS, PAGE_READONLY, PAGE_READWRITE};
    DWORD before;
    return VirtualProtect(pages, bytes, protections[int(access)], &before);
}

void discard_pages(char* pages, size_t) {
    if (!VirtualFree(pages, 0, MEM_RELEASE)) UnmapViewOfFile(pages);
}

const int SHAREABLE_TYPE = 2;
const bool NEEDS_SECURITY_ATTRIBUTES = true;

// One page more tells device memory from a section of the application's.
const size_t MARK = 4096;

Shareable new_shareable(size_t bytes, char filling) {
    HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, (bytes + MARK) >> 32, bytes + MARK, nullptr);
    if (!section) return -1;
    UnmapViewOfFile(memset(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0), filling, bytes));
    return (Shareable)section;
}

size_t shareable_size(Shareable memory) {
    void* view = MapViewOfFile((HANDLE)memory, FILE_MAP_READ, 0, 0, 0);
    if (!view) return 0;
    MEMORY_BASIC_INFORMATION region;
    VirtualQuery(view, &region, sizeof region);
    UnmapViewOfFile(view);
    return region.RegionSize % (64 << 10) == MARK ? region.RegionSize - MARK : 0;
}

Shareable copy_shareable(Shareable memory) {
    HANDLE self = GetCurrentProcess(), copy;
    return DuplicateHandle(self, (HANDLE)memory, self, &copy, 0, false, DUPLICATE_SAME_ACCESS) ? (Shareable)copy : -1;
}

bool export_shareable(Shareable memory, void* place) { return (*(Shareable*)place = copy_shareable(memory)) >= 0; }

void map_shareable(Shareable memory, char* pages, size_t bytes) {
    if (!MapViewOfFileEx((HANDLE)memory, FILE_MAP_WRITE, 0, 0, bytes, pages)) misuse("a section could not be mapped");
    protect_pages(pages, bytes, Access::NONE);
}

void close_shareable(Shareable memory) { CloseHandle((HANDLE)memory); }

void load_library(const char* path) {
    if (!LoadLibraryA(path)) misuse("a library could not be loaded");
}

// As on Linux, the driver stays loaded: its thread never ends.
static HMODULE pinned;
static bool is_pinned = GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCWSTR)&pinned, &pinned);

// Guarded by the driver's lock. Wine is slow to find a function, and gives every context the same one.
void* gl_symbol(const char* name) {
    static auto& known = *new std::map<std::string, void*>;
    void*& function = known[name];
    if (!function) function = (void*)wglGetProcAddress(name);
    if (!function) function = (void*)GetProcAddress(GetModuleHandleW(L"opengl32.dll"), name);
    if (!function) misuse(("GL has no " + std::string(name)).c_str());
    return function;
}

void* current_gl_context() { return wglGetCurrentContext(); }

void in_sharing_context(std::shared_ptr<void>& helper, const std::function<void()>& work) {
    HDC surface = wglGetCurrentDC();
    HGLRC current = wglGetCurrentContext();
    const int no_attributes[] = {0};
    gl("glFinish");
    if (!helper) helper = {gl<HGLRC>("wglCreateContextAttribsARB", surface, current, no_attributes), wglDeleteContext};
    if (!wglMakeCurrent(surface, (HGLRC)helper.get())) misuse("the helper's context could not be made current");
    work();
    gl("glFinish");
    wglMakeCurrent(surface, current);
}

void in_new_context(const std::function<void()>& work) {
    std::thread([&] {
        HWND window = CreateWindowW(L"STATIC", L"", WS_POPUP, 0, 0, 1, 1, nullptr, nullptr, nullptr, nullptr);
        HDC surface = GetDC(window);
        PIXELFORMATDESCRIPTOR format = {sizeof format, 1, PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL};
        SetPixelFormat(surface, ChoosePixelFormat(surface, &format), &format);
        HGLRC context = wglCreateContext(surface);
        // A process with no desktop has no GL, and so no device that drives it.
        if (wglMakeCurrent(surface, context)) work();
        wglDeleteContext(context);
        DestroyWindow(window);
    }).join();
}
#endif
