// What the parts of the stand-in libEGL share.
//
// Mesa cannot use CUDA's memory, so an imported object is an ordinary Mesa object, called GL's copy,
// beside a mapping of that memory. Data moves between them only where the real ordering allows.
#pragma once
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "../common.h"
#include "../gl.h"

extern "C" long testdriver_setting(const char* name);
extern "C" bool testdriver_is_registered(unsigned texture);

// Makes eglGetProcAddress give `function` for `name`.
bool list_wrapper(const char* name, void* function);
#define WRAP(Result, name, parameters) \
    static Result name parameters; \
    static bool listed_##name = list_wrapper(#name, (void*)name); \
    static Result name parameters

using Bytes = std::string;

// A GL memory object that has imported a descriptor.
struct Memory {
    char* data;
    size_t bytes;
    ~Memory();
};

// A buffer or a texture whose storage is imported memory.
class Import {
public:
    Import(std::shared_ptr<Memory> memory, size_t offset, size_t bytes) : bytes(bytes), memory(memory), data(memory->data + offset) {}
    virtual ~Import() = default;
    const size_t bytes;

    // Gives GL's copy its first contents.
    void start();
    // What the GPU would read: the memory, with GL's writes that have not reached it yet.
    Bytes contents() const;
    // Makes GL's copy equal to `contents`.
    void refresh();
    // GL's whole copy, if GL has changed it since the last call.
    std::shared_ptr<Bytes> take_changes();
    // Writes all of it, so a stale copy that GL changed reverts what CUDA wrote, as on the real driver.
    void store(const Bytes& copy);
    void check_unchanged() const;
    // Writes the memory itself.
    void write(size_t offset, const Bytes& part) { memcpy(data + offset, part.data(), part.size()); }

    // The number of the fence that has to pass before CUDA may write again.
    uint64_t in_use_until = 0;

private:
    virtual Bytes read_copy() const = 0;
    virtual void write_copy(const Bytes& contents) = 0;

    std::shared_ptr<Memory> memory;
    char* data;
    // The memory as GL last saw or left it.
    Bytes seen;
    // GL's copy without the changes that have not reached the memory, and without those that no fence has taken.
    Bytes unchanged, taken;
};

// The objects of contexts that share their names.
struct Group {
    struct MemoryObject { bool is_dedicated; std::shared_ptr<Memory> memory; };
    struct Fence { uint64_t number; int queries; };
    struct Change { uint64_t fence; std::shared_ptr<Import> import; std::shared_ptr<Bytes> copy; };
    struct Result { uint64_t fence; std::shared_ptr<Import> mailbox; size_t offset; Bytes bytes; };

    std::map<unsigned, MemoryObject> memory_objects;
    std::map<unsigned, std::shared_ptr<Import>> buffers, textures;
    // Buffers that have taken a query's result. The host writes them too, so GL works on no copy.
    std::map<unsigned, std::shared_ptr<Import>> mailboxes;
    std::map<void*, Fence> fences;
    std::deque<Change> changes;
    std::deque<Result> results;
    uint64_t last_fence = 0, passed_fence = 0;
    // The stand-in's own context in this group, made on first use.
    std::shared_ptr<void> own_context;

    // Null unless the object has imported a descriptor, and the range is inside it.
    std::shared_ptr<Memory> memory(unsigned name, size_t offset, size_t bytes);
};

// The current context's group, locked for a scope.
class CurrentGroup {
    std::lock_guard<std::recursive_mutex> guard;
    std::shared_ptr<Group> group;

public:
    CurrentGroup();
    Group* operator->() const { return group.get(); }
    Group& operator*() const { return *group; }
    std::shared_ptr<Group> share() const { return group; }
};
