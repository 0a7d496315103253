// Imported textures. GL's writes reach the memory at a fence, as a buffer's do, and GL sees CUDA's writes
// after glMemoryBarrier. The memory holds level after level, each as tight rows, slice after slice.
#include <algorithm>
#include <cstring>
#include <optional>

#include "egl.h"

const unsigned TEXTURE_2D = 0xDE1, TEXTURE_3D = 0x806F, ARRAY_2D = 0x8C1A, CUBE_MAP = 0x8513, CUBE_MAP_ARRAY = 0x9009, RECTANGLE = 0x84F5;

namespace {

// For a scope, a desktop GL context of the stand-in's own is current. It shares the program's textures
// but none of its state, and can read what GLES cannot.
class OwnContext {
    void *display = gl<void*>("eglGetCurrentDisplay"), *context = gl<void*>("eglGetCurrentContext");
    void *draw = gl<void*>("eglGetCurrentSurface", 0x3059), *read = gl<void*>("eglGetCurrentSurface", 0x305A);

public:
    OwnContext() {
        CurrentGroup group;
        gl("glFinish");
        if (!group->own_context) {
            unsigned api = gl<unsigned>("eglQueryAPI");
            gl("eglBindAPI", 0x30A2 /* desktop */);
            group->own_context.reset(gl<void*>("eglCreateContext", display, nullptr, context, nullptr),
                                     [display = display](void* own) { gl("eglDestroyContext", display, own); });
            gl("eglBindAPI", api);
        }
        if (!group->own_context || !gl<unsigned>("eglMakeCurrent", display, nullptr, nullptr, group->own_context.get()))
            misuse("an imported texture needs an EGL context that another can share with");
        gl("glPixelStorei", 0xCF5, 1), gl("glPixelStorei", 0xD05, 1);
    }
    ~OwnContext() {
        if (gl<unsigned>("glGetError")) misuse("Mesa refused a call on an imported texture");
        gl("glFinish"), gl("eglMakeCurrent", display, draw, read, context);
    }
};

// The arguments of a transfer that give a pixel as CUDA has it.
struct Pixel { unsigned layout, type, bytes; };

std::optional<Pixel> find_pixel(unsigned format) {
    switch (format) {
        case 0x8CAC /* DEPTH_COMPONENT32F */: return Pixel{0x1902, 0x1406, 4};
        case 0x81A5 /* DEPTH_COMPONENT16 */: return Pixel{0x1902, 0x1403, 2};
        case 0x81A6 /* DEPTH_COMPONENT24 */: return Pixel{0x1902, 0x1405, 4};
        case 0x88F0 /* DEPTH24_STENCIL8 */: return Pixel{0x84F9, 0x84FA, 4};
    }
    OwnContext own;
    auto query = [&](unsigned name) { int value = 0; gl("glGetInternalformativ", TEXTURE_2D, format, name, 1, &value); return unsigned(value); };
    unsigned bits = query(0x8271), kind = query(0x8278), channels = query(0x8273) ? 4 : query(0x8272) ? 2 : 1;
    if (query(0x86A1 /* compressed */) || (bits != 8 && bits != 16 && bits != 32)) return {};
    bool is_integer = kind == 0x1404 || kind == 0x1405, is_signed = kind == 0x1404 || kind == 0x8F9C;
    const unsigned layouts[2][3] = {{0x1903, 0x8227, 0x1908}, {0x8D94, 0x8228, 0x8D99}};
    unsigned type = kind == 0x1406 ? (bits == 16 ? 0x140B : 0x1406) : 0x1400 + bits / 16 * 2 + !is_signed;
    return Pixel{layouts[is_integer][channels / 2], type, channels * bits / 8};
}

struct Shape {
    unsigned target;
    int levels;
    unsigned format;
    int width, height, depth;

    bool is_flat() const { return target == TEXTURE_2D || target == RECTANGLE; }
    Shape at(int level) const {
        auto shrunk = [&](int size) { return std::max(size >> level, 1); };
        return {target, 1, format, shrunk(width), shrunk(height), target == TEXTURE_3D ? shrunk(depth) : target == CUBE_MAP ? 6 : depth};
    }
    // In all the levels before this one.
    size_t pixels_before(int level) const {
        if (level == 0) return 0;
        Shape last = at(level - 1);
        return pixels_before(level - 1) + size_t(last.width) * last.height * last.depth;
    }
};

struct Texture : Import {
    unsigned name;
    Shape shape;
    Pixel pixel;
    // On the real driver, GL and CUDA lay some shapes out differently, and nothing says so.
    bool is_scrambled = testdriver_setting("scrambled_images") || (shape.format == 0x8229 /* R8 */ && shape.target == ARRAY_2D && shape.levels > 1);

    Texture(unsigned name, Shape shape, Pixel pixel, std::shared_ptr<Memory> memory, size_t offset)
        : Import(memory, offset, shape.pixels_before(shape.levels) * pixel.bytes), name(name), shape(shape), pixel(pixel) {}

    // Reversing the pixels is its own inverse, and a plain colour does not show it.
    Bytes reordered(Bytes data) const {
        if (!is_scrambled) return data;
        std::reverse(data.begin(), data.end());
        for (auto start = data.begin(); start != data.end(); start += pixel.bytes) std::reverse(start, start + pixel.bytes);
        return data;
    }

    Bytes read_copy() const override {
        OwnContext own;
        Bytes data(bytes, 0);
        for (int level = 0; level < shape.levels; level++) {
            size_t start = shape.pixels_before(level) * pixel.bytes;
            gl("glGetTextureImage", name, level, pixel.layout, pixel.type, int(bytes - start), &data[start]);
        }
        return reordered(std::move(data));
    }

    void write_copy(const Bytes& contents) override {
        OwnContext own;
        Bytes data = reordered(contents);
        for (int level = 0; level < shape.levels; level++) {
            Shape part = shape.at(level);
            char* start = &data[shape.pixels_before(level) * pixel.bytes];
            if (shape.is_flat()) gl("glTextureSubImage2D", name, level, 0, 0, part.width, part.height, pixel.layout, pixel.type, start);
            else gl("glTextureSubImage3D", name, level, 0, 0, 0, part.width, part.height, part.depth, pixel.layout, pixel.type, start);
        }
    }
};

}  // namespace

// Zero if Mesa refuses the question.
static int parameter(unsigned texture, unsigned name) {
    OwnContext own;
    int value = 0;
    gl("glGetTextureParameteriv", texture, name, &value);
    gl("glGetError");
    return value;
}

// Each target, and the query for its binding.
static const std::pair<unsigned, unsigned> targets[] = {
    {TEXTURE_2D, 0x8069}, {TEXTURE_3D, 0x806A}, {ARRAY_2D, 0x8C1D}, {CUBE_MAP, 0x8514}, {CUBE_MAP_ARRAY, 0x900A}, {RECTANGLE, 0x84F6}};

// By trying each, because Mesa does not answer GL_TEXTURE_TARGET.
static unsigned target_of(unsigned texture) {
    OwnContext own;
    if (!gl<bool>("glIsTexture", texture)) return 0;
    for (auto [target, query] : targets) {
        gl("glBindTexture", target, texture), gl("glBindTexture", target, 0);
        if (!gl<unsigned>("glGetError")) return target;
    }
    return 0;
}

static unsigned bound_texture(unsigned target) {
    for (auto [known, query] : targets)
        if (known == target) return gl_integer(query);
    return 0;
}

// False if the call is Mesa's to refuse. `allocate` gives the texture ordinary storage.
template <class F> static bool import_texture(unsigned name, Shape shape, unsigned memory_object, uint64_t offset, F allocate) {
    const unsigned IMMUTABLE = 0x912F, TILING = 0x9580, LINEAR = 0x9585;
    CurrentGroup group;
    if (!name || shape.levels < 1 || shape.levels > 31 || !group->memory(memory_object, 0, 0)) return false;
    if (parameter(name, IMMUTABLE) || parameter(name, TILING) == LINEAR) return false;
    if (!(shape.target = target_of(name))) return false;
    auto pixel = find_pixel(shape.format);
    auto memory = pixel ? group->memory(memory_object, offset, shape.pixels_before(shape.levels) * pixel->bytes) : nullptr;
    if (!memory) return false;
    allocate();
    if (parameter(name, IMMUTABLE)) (group->textures[name] = std::make_shared<Texture>(name, shape, *pixel, memory, offset))->start();
    return true;
}

WRAP(void, glTexStorageMem2DEXT, (unsigned target, int levels, unsigned format, int width, int height, unsigned memory, uint64_t offset)) {
    auto allocate = [&] { gl("glTexStorage2D", target, levels, format, width, height); };
    if (!import_texture(bound_texture(target), {0, levels, format, width, height, 1}, memory, offset, allocate))
        gl("glTexStorageMem2DEXT", target, levels, format, width, height, memory, offset);
}

WRAP(void, glTexStorageMem3DEXT, (unsigned target, int levels, unsigned format, int width, int height, int depth, unsigned memory, uint64_t offset)) {
    auto allocate = [&] { gl("glTexStorage3D", target, levels, format, width, height, depth); };
    if (!import_texture(bound_texture(target), {0, levels, format, width, height, depth}, memory, offset, allocate))
        gl("glTexStorageMem3DEXT", target, levels, format, width, height, depth, memory, offset);
}

WRAP(void, glTextureStorageMem2DEXT, (unsigned name, int levels, unsigned format, int width, int height, unsigned memory, uint64_t offset)) {
    auto allocate = [&] { gl("glTextureStorage2D", name, levels, format, width, height); };
    if (!import_texture(name, {0, levels, format, width, height, 1}, memory, offset, allocate))
        gl("glTextureStorageMem2DEXT", name, levels, format, width, height, memory, offset);
}

WRAP(void, glTextureStorageMem3DEXT, (unsigned name, int levels, unsigned format, int width, int height, int depth, unsigned memory, uint64_t offset)) {
    auto allocate = [&] { gl("glTextureStorage3D", name, levels, format, width, height, depth); };
    if (!import_texture(name, {0, levels, format, width, height, depth}, memory, offset, allocate))
        gl("glTextureStorageMem3DEXT", name, levels, format, width, height, depth, memory, offset);
}

// NVIDIA's GLES refuses to change the last level of a registered texture. Mesa refuses a negative one.
WRAP(void, glTexParameteri, (unsigned target, unsigned name, int value)) {
    bool is_refused = name == 0x813D /* MAX_LEVEL */ && strstr(gl<const char*>("glGetString", 0x1F02), "OpenGL ES") && testdriver_is_registered(bound_texture(target));
    gl("glTexParameteri", target, name, is_refused ? -1 : value);
}

WRAP(void, glDeleteTextures, (int count, const unsigned* names)) {
    for (int i = 0; i < count; i++) CurrentGroup()->textures.erase(names[i]);
    gl("glDeleteTextures", count, names);
}

WRAP(void, glMemoryBarrier, (unsigned barriers)) {
    CurrentGroup group;
    gl("glMemoryBarrier", barriers);
    if (barriers && !group->textures.empty() && !testdriver_setting("no_refresh"))
        for (auto& [name, texture] : group->textures) texture->refresh();
}
