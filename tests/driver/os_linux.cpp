// os.h, with memfds and EGL.
#ifndef _WIN32
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <thread>

#include "common.h"
#include "gl.h"
#include "os.h"

static void* forbidden_pages(void* at, size_t bytes) {
    return mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

char* reserve_addresses(size_t bytes) {
    void* pages = forbidden_pages(nullptr, bytes);
    return pages == MAP_FAILED ? nullptr : (char*)pages;
}

void commit_pages(char* pages, size_t bytes) { protect_pages(pages, bytes, Access::READ_WRITE); }

bool protect_pages(char* pages, size_t bytes, Access access) {
    const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
    return mprotect(pages, bytes, protections[int(access)]) == 0;
}

void discard_pages(char* pages, size_t bytes) { forbidden_pages(pages, bytes); }

const int SHAREABLE_TYPE = 1;
const bool NEEDS_SECURITY_ATTRIBUTES = false;

Shareable new_shareable(size_t bytes, char filling) {
    int descriptor = memfd_create("device memory", MFD_CLOEXEC);
    if (descriptor >= 0 && write(descriptor, std::string(bytes, filling).data(), bytes) < 0) misuse("a memfd could not be filled");
    return descriptor;
}

size_t shareable_size(Shareable memory) {
    struct stat file;
    return fstat(memory, &file) || fcntl(memory, F_GET_SEALS) < 0 ? 0 : file.st_size;
}

Shareable copy_shareable(Shareable memory) { return fcntl(memory, F_DUPFD_CLOEXEC, 0); }

// Like the real driver's, this one stays open on `exec`.
bool export_shareable(Shareable memory, void* place) { return (*(int*)place = dup(memory)) >= 0; }

void map_shareable(Shareable memory, char* pages, size_t bytes) { mmap(pages, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, memory, 0); }
void close_shareable(Shareable memory) { close(memory); }

void load_library(const char* path) {
    if (!dlopen(path, RTLD_NOW)) misuse(dlerror());
}

void in_sharing_context(std::shared_ptr<void>& helper, const std::function<void()>& work) {
    void* display = gl<void*>("eglGetCurrentDisplay");
    void* current = gl<void*>("eglGetCurrentContext");
    // The tests' GLX contexts do without.
    if (!current) return work();
    gl("glFinish");
    std::thread([&] {
        gl("eglBindAPI", 0x30A2);
        if (!helper) helper = {gl<void*>("eglCreateContext", display, nullptr, current, nullptr), [=](void* context) { gl("eglDestroyContext", display, context); }};
        gl("eglMakeCurrent", display, nullptr, nullptr, helper.get());
        work();
        gl("glFinish");
        gl("eglReleaseThread");
    }).join();
}

void in_new_context(const std::function<void()>& work) {
    std::thread([&] {
        void* display = gl<void*>("eglGetPlatformDisplay", 0x31DD /* surfaceless */, nullptr, nullptr);
        gl("eglInitialize", display, nullptr, nullptr);
        gl("eglBindAPI", 0x30A2);
        void* context = gl<void*>("eglCreateContext", display, nullptr, nullptr, nullptr);
        gl("eglMakeCurrent", display, nullptr, nullptr, context);
        work();
        gl("eglMakeCurrent", display, nullptr, nullptr, nullptr);
        gl("eglDestroyContext", display, context);
    }).join();
}
#endif
