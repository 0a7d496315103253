// Rust's standard library takes its random numbers from this DLL, which Wine 8 lacks.
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
