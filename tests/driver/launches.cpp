// Modules and kernel launches.
#include "driver.h"

Index threadIdx, blockIdx, blockDim, gridDim;

static std::map<std::string, Kernel>& kernels() { static auto& all = *new std::map<std::string, Kernel>; return all; }
bool list_kernel(const char* name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

struct Function { Kernel* kernel; std::shared_ptr<bool> is_loaded; };
struct Module {
    std::string ptx;
    std::shared_ptr<bool> is_loaded = std::make_shared<bool>(true);
    std::map<std::string, Function> functions;
};

EXPORT int cuModuleLoadData(Module** module, const char* ptx) { ENTER_CONTEXT; *module = new Module{ptx}; live_objects++; return 0; }
EXPORT int cuModuleUnload(Module* module) { ENTER; *module->is_loaded = false; delete module; live_objects--; return 0; }
EXPORT int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER;
    if (module->ptx.find(".entry " + std::string(name) + "(") == std::string::npos || !kernels().count(name)) return 500;
    *function = &(module->functions[name] = {&kernels()[name], module->is_loaded});
    return 0;
}

template <class F> static void each(Index& index, Index size, F body) {
    for (index.z = 0; index.z < size.z; index.z++)
        for (index.y = 0; index.y < size.y; index.y++)
            for (index.x = 0; index.x < size.x; index.x++) body();
}

EXPORT int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned, Stream* handle, void** arguments, void**) {
    ENTER_CONTEXT;
    if (!gx || !gy || !gz || gy > 65535 || gz > 65535 || bx * by * bz - 1 >= 1024) return 1;
    return enqueue(handle, [=, is_loaded = function->is_loaded, thread = (*function->kernel)(arguments)] {
        if (!*is_loaded) misuse("a module was unloaded while one of its kernels was queued");
        gridDim = {gx, gy, gz}, blockDim = {bx, by, bz};
        each(blockIdx, gridDim, [&] { each(threadIdx, blockDim, thread); });
    });
}
