# The test driver: a stand-in libcuda and libEGL, or with MinGW as CXX an nvcuda.dll.
# docs/testing.md says what it does and does not show.
OUT ?= ../../target/test-driver
KERNELS := $(wildcard $(patsubst %,../../%/*.cu,kernels examples examples/* tests/support viewer/src))
vpath %.cu $(sort $(dir $(KERNELS)))
OBJECTS := $(patsubst %.cpp,$(OUT)/%.o,$(wildcard *.cpp)) $(patsubst %,$(OUT)/%.o,$(notdir $(KERNELS)))
EGL_OBJECTS := $(patsubst %.cpp,$(OUT)/%.o,$(wildcard egl/*.cpp))
CXXFLAGS := -std=c++17 -O2 -g1 -fno-strict-aliasing -Wall -Werror -Wno-unknown-pragmas

ifneq ($(findstring mingw,$(CXX)),)
# A DLL hides its symbols anyway, and the compiler says so of each `visibility` attribute.
CXXFLAGS += -Wno-attributes

$(OUT)/nvcuda.dll: $(OBJECTS) | $(OUT)/bcryptprimitives.dll
	$(CXX) -shared -static -o $@ $^ -lopengl32 -lgdi32

$(OUT)/bcryptprimitives.dll: bcryptprimitives.c | $(OUT)/egl
	$(CXX) -shared -o $@ -x c $< -ladvapi32
else
SYSTEM_EGL := $(abspath $(shell $(CXX) -print-file-name=libEGL.so.1))
CXXFLAGS += -fPIC -fvisibility=hidden -DSYSTEM_EGL='"$(SYSTEM_EGL)"'

# The system's libEGL supplies every symbol that this one lacks. Both have one name, so an empty
# library makes the linker record the other's whole path.
$(OUT)/libEGL.so.1: $(EGL_OBJECTS) $(OUT)/libcuda.so
	$(CXX) -shared -Wl,-soname,$(SYSTEM_EGL) -o $(OUT)/egl/system.so -x c++ /dev/null
	$(CXX) -shared -Wl,-z,nodelete,-soname,libEGL.so.1,--no-as-needed -o $@ $(EGL_OBJECTS) $(OUT)/egl/system.so \
		-L$(OUT) -lcuda -pthread -ldl
	ln -sf libEGL.so.1 $(OUT)/libEGL.so

# The second name stands in for the driver's graphics libraries being installed.
$(OUT)/libcuda.so: $(OBJECTS)
	$(CXX) -shared -Wl,-z,nodelete -o $@ $^ -pthread -ldl
	ln -sf libcuda.so $(OUT)/libGLX_nvidia.so.0
endif

$(OUT)/%.o: %.cpp $(wildcard *.h egl/*.h) | $(OUT)/egl
	$(CXX) $(CXXFLAGS) -c -o $@ $<

# The real kernels, compiled for the host, each followed by a line that lists it by name.
$(OUT)/%.cu.o: %.cu ../../kernels/common.cuh device.h | $(OUT)/egl
	{ cat $<; sed -nE 's/^KERNEL (\w+)\(.*/LIST_KERNEL(\1)/p' $<; } | \
		$(CXX) $(CXXFLAGS) -I../../kernels -include device.h -x c++ -c -o $@ -

$(OUT)/egl:
	mkdir -p $@
