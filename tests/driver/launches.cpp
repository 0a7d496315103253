// Modules and kernel launches.
#include "driver.h"

Index threadIdx, blockIdx, blockDim, gridDim;

static std::map<std::string, Kernel>& kernels() { static auto& all = *new std::map<std::string, Kernel>; return all; }
bool list_kernel(const char* name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

static auto& user_kernels = *new std::map<std::string, Kernel>;
bool list_user_kernel(const char* name, Kernel kernel) { return user_kernels.emplace(name, kernel).second; }

// The library that `build-kernels` made lists its kernels as it is loaded.
static void load_user_kernels() {
    static bool is_loaded;
    const char* path = getenv("TEST_DRIVER_KERNELS");
    if (path && !std::exchange(is_loaded, true)) load_library(path);
}

// Of the entry that starts at `entry`.
static size_t count_parameters(const std::string& ptx, size_t entry) {
    size_t count = 0, end = ptx.find(')', entry);
    while ((entry = ptx.find(".param", entry + 1)) < end) count++;
    return count;
}

// A user's kernel may have the name of one of the project's, whose PTX starts with its source's fingerprint.
static Kernel* find_kernel(const std::string& ptx, size_t entry, const char* name) {
    load_user_kernels();
    auto& known = ptx.rfind("// source ", 0) != 0 && user_kernels.count(name) ? user_kernels : kernels();
    return known.count(name) && known[name].parameters == count_parameters(ptx, entry) ? &known[name] : nullptr;
}

struct Function { Kernel* kernel; Context* context; std::shared_ptr<bool> is_loaded; };
struct Module {
    std::string ptx;
    Context* context;
    std::shared_ptr<bool> is_loaded = std::make_shared<bool>(true);
    std::map<std::string, Function> functions;
};

EXPORT int cuModuleLoadData(Module** module, const char* ptx) { ENTER_CONTEXT; *module = new Module{ptx, current_context}; live_objects++; return 0; }
EXPORT int cuModuleUnload(Module* module) { ENTER; *module->is_loaded = false; delete module; live_objects--; return 0; }
EXPORT int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER;
    size_t entry = module->ptx.find(".entry " + std::string(name) + "(");
    if (entry == std::string::npos) return 500;
    Kernel* kernel = find_kernel(module->ptx, entry, name);
    if (!kernel) {
        fprintf(stderr, "test driver: the kernel `%s` was not compiled for the host. See \"Your own kernels\" in docs/testing.md\n", name);
        return 500;
    }
    *function = &(module->functions[name] = {kernel, module->context, module->is_loaded});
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
    if (function->context != context_of(handle)) return 400;
    if (!gx || !gy || !gz || gy > 65535 || gz > 65535 || bx * by * bz - 1 >= 1024) return 1;
    return enqueue(handle, [=, is_loaded = function->is_loaded, thread = function->kernel->bind(arguments)] {
        if (!*is_loaded) misuse("a module was unloaded while one of its kernels was queued");
        gridDim = {gx, gy, gz}, blockDim = {bx, by, bz};
        each(blockIdx, gridDim, [&] { each(threadIdx, blockDim, thread); });
    });
}
