// Registering and mapping real Mesa objects, by copying. A mapping's address is new each time,
// faults until the map's stream gets there, and faults again after the unmap.
#include <set>

#include "arrays.h"
#include "gl.h"

const unsigned COPY_READ = 0x8F36, COPY_WRITE = 0x8F37, TEXTURE_2D = 0xDE1, TEXTURE_3D = 0x806F, RENDERBUFFER = 0x8D41;
const unsigned ARRAY_2D = 0x8C1A, CUBE_MAP = 0x8513;

struct Resource {
    unsigned name, target, flags;
    size_t bytes = 0;
    char* memory = nullptr;
    bool mapped = false;
    // An image's GL format, its transfer format and type, and its array format.
    unsigned internal = 0, layout = 0, type = 0, format = 0, channels = 0;
    // Each level as a whole, the levels that this mapping has filled, and the views of their layers.
    std::map<unsigned, Array*> levels;
    std::set<unsigned> in_use;
    std::map<std::pair<unsigned, unsigned>, Array*> layers;
    MipmappedArray* mipmapped = nullptr;
    Stream* stream = nullptr;
    std::shared_ptr<void> helper;
};

// GLES lacks the calls that images need here, and a compatibility context's state would change their
// results. For those two, `work` runs in a fresh desktop context that shares the current one's objects.
static void with_desktop_gl(Resource& r, std::function<void()> work) {
    const char* version = gl<const char*>("glGetString", 0x1F02);
    if (strstr(version, "OpenGL ES") || strstr(version, "Compatibility")) in_sharing_context(r.helper, work);
    else work();
}

void gl_uuid(unsigned char* uuid) {
    static unsigned char found[16];
    static std::once_flag once;
    std::call_once(once, in_new_context, [] { gl("glGetUnsignedBytei_vEXT", 0x9597, 0, found); });
    memcpy(uuid, found, 16);
}

EXPORT int cuGLGetDevices_v2(unsigned* count, int* devices, unsigned, int) {
    ENTER;
    if (!current_gl_context()) return 219;
    *count = 1, *devices = setting("gl_device");
    return *devices < setting("devices") ? 0 : 100;
}

static size_t buffer_parameter(unsigned name, unsigned which) {
    if (!gl<bool>("glIsBuffer", name)) return 0;
    BufferBinding bound(COPY_READ, COPY_READ, name);
    int64_t value = 0;
    gl("glGetBufferParameteri64v", COPY_READ, which, &value);
    return value;
}

static size_t buffer_size(unsigned name) { return buffer_parameter(name, 0x8764); }

// Through a second buffer, because the storage may be immutable.
static void move_buffer(const Resource& r, char* data, bool to_gl) {
    if (buffer_size(r.name) != r.bytes) return;
    // The real driver cuts a persistent mapping off from what CUDA sees.
    if (buffer_parameter(r.name, 0x88BC /* mapped */)) return;
    unsigned staging;
    gl("glGenBuffers", 1, &staging);
    {
        BufferBinding object(COPY_READ, COPY_READ, r.name), other(COPY_WRITE, COPY_WRITE, staging);
        gl("glBufferData", COPY_WRITE, r.bytes, to_gl ? data : nullptr, 0x88E1);
        gl("glCopyBufferSubData", to_gl ? COPY_WRITE : COPY_READ, to_gl ? COPY_READ : COPY_WRITE, size_t(0), size_t(0), r.bytes);
        if (!to_gl) memcpy(data, gl<char*>("glMapBufferRange", COPY_WRITE, size_t(0), r.bytes, 1), r.bytes), gl("glUnmapBuffer", COPY_WRITE);
    }
    gl("glDeleteBuffers", 1, &staging);
}

static int parameter(const Resource& r, unsigned level, unsigned of_texture, unsigned of_renderbuffer) {
    int value = 0;
    if (r.target == RENDERBUFFER) gl("glGetNamedRenderbufferParameteriv", r.name, of_renderbuffer, &value);
    else gl("glGetTextureLevelParameteriv", r.name, level, of_texture, &value);
    return value;
}

static unsigned new_texture(unsigned internal, int width, int height) {
    unsigned texture;
    gl("glCreateTextures", TEXTURE_2D, 1, &texture), gl("glTextureStorage2D", texture, 1, internal, width, height);
    return texture;
}

static void move_image(const Resource& r, unsigned level, const Array& array, char* data, bool to_gl) {
    HostPixels tight;
    int width = array.width, height = array.height, depth = array.slices();
    unsigned texture = r.target == RENDERBUFFER ? new_texture(r.internal, width, height) : r.name;
    bool is_flat = r.target == TEXTURE_2D || r.target == RENDERBUFFER || r.target == 0x84F5;
    if (r.target == RENDERBUFFER && !to_gl) gl("glCopyImageSubData", r.name, r.target, 0, 0, 0, 0, texture, TEXTURE_2D, 0, 0, 0, 0, width, height, 1);
    if (!to_gl) gl("glGetTextureSubImage", texture, level, 0, 0, 0, width, height, depth, r.layout, r.type, (int)array.bytes(), data);
    else if (is_flat) gl("glTextureSubImage2D", texture, level, 0, 0, width, height, r.layout, r.type, data);
    else gl("glTextureSubImage3D", texture, level, 0, 0, 0, width, height, depth, r.layout, r.type, data);
    if (r.target == RENDERBUFFER && to_gl) gl("glCopyImageSubData", texture, TEXTURE_2D, 0, 0, 0, 0, r.name, r.target, 0, 0, 0, 0, width, height, 1);
    if (r.target == RENDERBUFFER) gl("glDeleteTextures", 1, &texture);
}

// The real driver's table: uniform channels of 8, 16 or 32 bits, with three channels taken as four.
static bool find_format(Resource& r) {
    r.internal = parameter(r, 0, 0x1003, 0x8D44);
    if (!parameter(r, 0, 0x1000, 0x8D42) || parameter(r, 0, 0x9106, 0x8CAB) || r.internal == 0x881B /* RGB16F */) return false;
    Resource probe{r.target == RENDERBUFFER ? new_texture(r.internal, 1, 1) : r.name, TEXTURE_2D, 0};
    int bits = parameter(probe, 0, 0x805C, 0), kind = parameter(probe, 0, 0x8C10, 0), compressed = parameter(probe, 0, 0x86A1, 0);
    r.channels = parameter(probe, 0, 0x805E, 0) ? 4 : parameter(probe, 0, 0x805D, 0) ? 2 : 1;
    // Luminance, intensity and alpha count as one channel, and luminance with alpha as two.
    bool is_legacy = !bits && strstr(gl<const char*>("glGetString", 0x1F02), "Compatibility");
    int luminance = is_legacy ? parameter(probe, 0, 0x8060, 0) : 0, intensity = is_legacy ? parameter(probe, 0, 0x8061, 0) : 0;
    int alpha = is_legacy && !intensity ? parameter(probe, 0, 0x805F, 0) : 0;
    if (is_legacy) {
        bits = luminance | intensity | alpha, r.channels = luminance && alpha ? 2 : 1;
        kind = parameter(probe, 0, luminance ? 0x8C14 : intensity ? 0x8C15 : 0x8C13, 0);
    }
    if (r.target == RENDERBUFFER) gl("glDeleteTextures", 1, &probe.name);
    if (compressed || kind == 0x8F9C /* snorm */ || (bits != 8 && bits != 16 && bits != 32)) return false;
    bool is_float = kind == 0x1406, is_signed = kind == 0x1404, is_integer = is_signed || kind == 0x1405;
    const unsigned layouts[2][3] = {{0x1903, 0x8227, 0x1908}, {0x8D94, 0x8228, 0x8D99}};
    r.layout = layouts[is_integer][r.channels / 2];
    const unsigned legacy_layouts[2][3] = {{0x1909, 0x1906, 0x190A}, {0x8D9C, 0x8D97, 0x8D9D}};
    if (is_legacy) r.layout = legacy_layouts[is_integer][alpha ? r.channels : 0];
    r.type = is_float ? (bits == 16 ? 0x140B : 0x1406) : 0x1400 + bits / 16 * 2 + !is_signed;
    r.format = is_float ? bits : (is_signed ? 8 : 1) + bits / 16;
    return true;
}

static int keep(Resource** handle, const Resource& resource) {
    if (!reserve_memory(resource.bytes)) return 2;
    *handle = new Resource(resource);
    live_objects++;
    return 0;
}

EXPORT int cuGraphicsGLRegisterBuffer(Resource** handle, unsigned name, unsigned flags) {
    ENTER_CONTEXT;
    if (!current_gl_context()) return 1;
    if (!gl<bool>("glIsBuffer", name)) return 400;
    return buffer_size(name) ? keep(handle, {name, 0, flags, buffer_size(name)}) : 2;
}

// By GL context and name.
static auto& registered_textures = *new std::multiset<std::pair<void*, unsigned>>;

EXPORT bool testdriver_is_registered(unsigned texture) {
    std::lock_guard guard(driver_lock());
    return registered_textures.count({current_gl_context(), texture});
}

EXPORT int cuGraphicsGLRegisterImage(Resource** handle, unsigned name, unsigned target, unsigned flags) {
    ENTER_CONTEXT;
    if (!current_gl_context()) return 1;
    if (!gl<bool>(target == RENDERBUFFER ? "glIsRenderbuffer" : "glIsTexture", name)) return 400;
    Resource resource{name, target, flags};
    bool is_known = false;
    with_desktop_gl(resource, [&] { is_known = find_format(resource); });
    int result = is_known ? keep(handle, resource) : 1;
    if (!result && target != RENDERBUFFER) registered_textures.insert({current_gl_context(), name});
    return result;
}

EXPORT int cuGraphicsUnregisterResource(Resource* r) {
    ENTER_CONTEXT;
    if (!current_gl_context()) return 219;
    if (r->mapped) return 208;
    if (r->target && r->target != RENDERBUFFER) registered_textures.extract({current_gl_context(), r->name});
    reserve_memory(-r->bytes), live_objects--;
    delete r;
    return 0;
}

// What GL had appears in `memory` when the stream gets there, unless it is discarded.
static void fill_later(const Resource& r, char* memory, size_t bytes, std::function<void(char*)> read) {
    std::string data(bytes, '\xcd');
    if (!(r.flags & 2)) read(data.data());
    protect_pages(memory, bytes, Access::NONE);
    enqueue(r.stream, [=, is_read_only = r.flags & 1] {
        protect_pages(memory, bytes, Access::READ_WRITE), memcpy(memory, data.data(), bytes);
        if (is_read_only) protect_pages(memory, bytes, Access::READ);
    });
}

EXPORT int cuGraphicsMapResources(unsigned count, Resource** resources, Stream* stream) {
    ENTER_CONTEXT;
    if (!current_gl_context()) return 219;
    TRY(refuse_capture(stream));
    if (std::set(resources, resources + count).size() != count) return 208;
    for (unsigned i = 0; i < count; i++) if (resources[i]->mapped) return 208;
    for (unsigned i = 0; i < count; i++) {
        Resource& r = *resources[i];
        r.mapped = true, r.stream = stream;
        if (!r.target) fill_later(r, r.memory = new_pages(r.bytes), r.bytes, [&](char* data) { move_buffer(r, data, false); });
    }
    return 0;
}

EXPORT int cuGraphicsUnmapResources(unsigned count, Resource** resources, Stream* stream) {
    ENTER_CONTEXT;
    if (!current_gl_context()) return 219;
    for (unsigned i = 0; i < count; i++) if (!resources[i]->mapped) return 211;
    TRY(drain(stream));
    for (unsigned i = 0; i < count; i++) {
        Resource& r = *resources[i];
        bool writes = !(r.flags & 1);
        r.mapped = false;
        if (!r.target && writes) move_buffer(r, r.memory, true);
        if (!r.target) retire_pages(r.memory, r.bytes);
        for (unsigned level : std::exchange(r.in_use, {})) {
            Array& array = *r.levels[level];
            if (writes) with_desktop_gl(r, [&] { move_image(r, level, array, array.data, true); });
            retire_array(&array);
        }
    }
    return 0;
}

EXPORT int cuGraphicsResourceGetMappedPointer_v2(char** pointer, size_t* bytes, Resource* r) {
    ENTER_CONTEXT;
    if (!r->mapped) return 211;
    *pointer = r->memory, *bytes = uint32_t(r->bytes);  // The real driver's size wraps too.
    return r->target ? 213 : 0;
}

// A handle is new in each mapping, unless a test asks for the same one. The storage moves either way.
static Array* renew(Array*& array, const Descriptor& descriptor, char* data) {
    if (array && setting("stable_arrays")) *array = {descriptor, data};
    else array = new_array(descriptor, data);
    return array;
}

// All the layers or faces of a level, or null if there is no such level.
static Array* mapped_level(Resource& r, unsigned level) {
    if (r.in_use.count(level)) return r.levels[level];
    Descriptor d{0, 0, 0, r.format, r.channels, (r.flags & 4 ? Array::SURFACE : 0u) | (r.flags & Array::GATHER)};
    unsigned base_level = 0;
    with_desktop_gl(r, [&] {
        d.width = parameter(r, level, 0x1000, 0x8D42), d.height = parameter(r, level, 0x1001, 0x8D43);
        if (r.target == TEXTURE_3D || r.target == ARRAY_2D) d.depth = parameter(r, level, 0x8071, 0);
        if (r.target != RENDERBUFFER) gl("glGetTextureParameteriv", r.name, 0x813C, &base_level);
    });
    // With a base level, the real driver refuses the levels below it, and the others do not hold GL's pixels.
    if (!d.width || level < base_level) return nullptr;
    if (r.target == ARRAY_2D) d.flags |= Array::LAYERED;
    if (r.target == CUBE_MAP) d.flags |= Array::CUBE_MAP, d.depth = 6;
    Array* array = renew(r.levels[level], d, new_pages(d.bytes()));
    r.in_use.insert(level);
    fill_later(r, array->data, array->bytes(), [&](char* data) {
        if (!base_level) with_desktop_gl(r, [&] { move_image(r, level, *array, data, false); });
    });
    return array;
}

// GL raises an error if it is asked about a level that no texture can have.
static unsigned most_levels(const Resource& r) { return r.target == RENDERBUFFER || r.target == 0x84F5 /* rectangle */ ? 1 : r.target == TEXTURE_3D ? 12 : 15; }

static Array* mapped_layer(Resource& r, Array& whole, unsigned level, unsigned layer) {
    Descriptor flat = whole;
    flat.depth = 0, flat.flags &= Array::SURFACE | Array::GATHER;
    Array*& view = r.layers[{level, layer}];
    return view && view->data == whole.at(0, 0, layer) ? view : renew(view, flat, whole.at(0, 0, layer));
}

EXPORT int cuGraphicsSubResourceGetMappedArray(Array** handle, Resource* r, unsigned layer, unsigned level) {
    ENTER_CONTEXT;
    if (!r->mapped) return 211;
    if (!r->target) return 212;
    Array* whole = level < most_levels(*r) ? mapped_level(*r, level) : nullptr;
    if (!whole) return 1;
    if (!(whole->flags & (Array::LAYERED | Array::CUBE_MAP))) return *handle = whole, layer ? 1 : 0;
    if (layer >= whole->depth) return 1;
    *handle = mapped_layer(*r, *whole, level, layer);
    return 0;
}

// As on the real driver, a level of a mapped cube map describes itself as one flat face.
EXPORT int cuGraphicsResourceGetMappedMipmappedArray(MipmappedArray** handle, Resource* r) {
    ENTER_CONTEXT;
    if (!r->mapped) return 211;
    if (!r->target) return 212;
    std::vector<Array*> levels;
    while (Array* level = levels.size() < most_levels(*r) ? mapped_level(*r, levels.size()) : nullptr)
        levels.push_back(level->flags & Array::CUBE_MAP ? mapped_layer(*r, *level, levels.size(), 0) : level);
    if (levels.empty()) return 1;
    if (!r->mipmapped || r->mipmapped->levels != levels) (r->mipmapped = new_mipmapped_array(MipmappedArray::GRAPHICS))->levels = levels;
    *handle = r->mipmapped;
    return 0;
}
