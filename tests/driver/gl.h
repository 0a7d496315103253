// The test driver's way into real GL, with no GL headers.
#pragma once
#include <cstdint>
#include <utility>
#include <vector>

#ifdef _WIN32
void* gl_symbol(const char* name);
void* current_gl_context();
#else
#include <dlfcn.h>

// Mesa's own function, never the stand-in libEGL's. The stand-in is loaded first, because the first
// library of that name is the one that the program gets.
inline void* gl_symbol(const char* name) {
    static void* egl = (dlopen("libEGL.so.1", RTLD_LAZY), dlopen(SYSTEM_EGL, RTLD_LAZY));
    static auto get = (void* (*)(const char*))dlsym(egl, "eglGetProcAddress");
    return get(name);
}

inline void* current_gl_context() {
    static auto glx = (void* (*)())dlsym(dlopen("libGLX.so.0", RTLD_LAZY), "glXGetCurrentContext");
    void* context = ((void* (*)())gl_symbol("eglGetCurrentContext"))();
    return context || !glx ? context : glx();
}
#endif

// The arguments must have the C types of the function's parameters.
template <class R = void, class... A> R gl(const char* name, A... arguments) { return ((R(*)(A...))gl_symbol(name))(arguments...); }

inline int gl_integer(unsigned name) { int value = 0; gl("glGetIntegerv", name, &value); return value; }

struct BufferBinding {
    unsigned target, before;
    BufferBinding(unsigned target, unsigned query, unsigned name) : target(target), before(gl_integer(query)) { gl("glBindBuffer", target, name); }
    ~BufferBinding() { gl("glBindBuffer", target, before); }
};

// Tight rows in host memory, both ways, for a scope.
struct HostPixels {
    BufferBinding pack{0x88EB, 0x88ED, 0}, unpack{0x88EC, 0x88EF, 0};
    std::vector<std::pair<unsigned, int>> before;
    HostPixels() {
        for (unsigned name : {0xCF0, 0xCF2, 0xCF3, 0xCF4, 0xCF5, 0xD00, 0xD02, 0xD03, 0xD04, 0xD05, 0x806B, 0x806C, 0x806D, 0x806E, 0x8758}) {
            before.push_back({name, gl_integer(name)});
            gl("glPixelStorei", name, int(name == 0xCF5 || name == 0xD05));
        }
    }
    ~HostPixels() { for (auto [name, value] : before) gl("glPixelStorei", name, value); }
};
