// What the stand-in libcuda and the stand-in libEGL share.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

// For mistakes that the real driver would let pass in silence, or at random.
[[noreturn]] inline void misuse(const char* what) {
    fprintf(stderr, "test driver: %s\n", what);
    abort();
}
