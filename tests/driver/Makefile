# The test driver: a stand-in libcuda. docs/testing.md says what it does and does not show.
OUT ?= ../../target/test-driver
KERNELS := $(wildcard ../../kernels/*.cu)
OBJECTS := $(patsubst %.cpp,$(OUT)/%.o,$(wildcard *.cpp)) $(patsubst ../../kernels/%.cu,$(OUT)/%.cu.o,$(KERNELS))
CXXFLAGS := -std=c++17 -O2 -g1 -fPIC -fno-strict-aliasing -Wall -Werror -Wno-unknown-pragmas -fvisibility=hidden

# The second name stands in for the driver's graphics libraries being installed.
$(OUT)/libcuda.so: $(OBJECTS)
	$(CXX) -shared -Wl,-z,nodelete -o $@ $^ -pthread -ldl
	ln -sf libcuda.so $(OUT)/libGLX_nvidia.so.0

$(OUT)/%.o: %.cpp $(wildcard *.h) | $(OUT)
	$(CXX) $(CXXFLAGS) -c -o $@ $<

# The real kernels, compiled for the host, each followed by a line that lists it by name.
$(OUT)/%.cu.o: ../../kernels/%.cu ../../kernels/common.cuh device.h | $(OUT)
	{ cat $<; sed -nE 's/^KERNEL (\w+)\(.*/LIST_KERNEL(\1)/p' $<; } | \
		$(CXX) $(CXXFLAGS) -I../../kernels -include device.h -x c++ -c -o $@ -

$(OUT):
	mkdir -p $@
