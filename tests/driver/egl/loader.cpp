// The EGL calls that the stand-in replaces: finding functions, and following which contexts share names.
#include "egl.h"

// Never destroyed: other threads may call in while the process exits.
static auto& groups_lock = *new std::recursive_mutex;
static auto& groups = *new std::map<void*, std::shared_ptr<Group>>;
static std::map<std::string, void*>& wrappers() { static auto& all = *new std::map<std::string, void*>; return all; }

bool list_wrapper(const char* name, void* function) { return wrappers().emplace(name, function).second; }

static std::shared_ptr<Group> group_of(void* context) {
    auto& group = groups[context];
    return group ? group : group = std::make_shared<Group>();
}

CurrentGroup::CurrentGroup() : guard(groups_lock), group(group_of(current_gl_context())) {}

static void* create_context(void* display, void* config, void* sharer, const int* attributes) {
    void* context = gl<void*>("eglCreateContext", display, config, sharer, attributes);
    std::lock_guard guard(groups_lock);
    if (context) groups[context] = sharer ? group_of(sharer) : nullptr;
    return context;
}

// A context lives on for as long as it is current.
static unsigned destroy_context(void* display, void* context) {
    std::lock_guard guard(groups_lock);
    if (context != current_gl_context()) groups.erase(context);
    return gl<unsigned>("eglDestroyContext", display, context);
}

static void* find_function(const char* name) {
    auto wrapper = wrappers().find(name);
    return wrapper == wrappers().end() ? gl_symbol(name) : wrapper->second;
}

static bool listed = list_wrapper("eglCreateContext", (void*)create_context) && list_wrapper("eglDestroyContext", (void*)destroy_context) &&
                     list_wrapper("eglGetProcAddress", (void*)find_function);

EXPORT void* eglCreateContext(void* display, void* config, void* sharer, const int* attributes) { return create_context(display, config, sharer, attributes); }
EXPORT unsigned eglDestroyContext(void* display, void* context) { return destroy_context(display, context); }
EXPORT void* eglGetProcAddress(const char* name) { return find_function(name); }
