// Prints the first COUNT 32-bit words behind the handle of a `LegacyExport`.
//   nvcc open_handle.c -o open_handle && ./open_handle HANDLE_FILE COUNT
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(1);
}

int main(int argc, char** argv) {
    cudaIpcMemHandle_t handle;
    FILE* file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file || fread(&handle, sizeof handle, 1, file) != 1) {
        fprintf(stderr, "usage: open_handle HANDLE_FILE COUNT\n");
        return 2;
    }
    fclose(file);

    void* words;
    check(cudaIpcOpenMemHandle(&words, handle, cudaIpcMemLazyEnablePeerAccess));
    for (long index = 0; index < atol(argv[2]); index++) {
        unsigned word;
        check(cudaMemcpy(&word, (unsigned*)words + index, sizeof word, cudaMemcpyDeviceToHost));
        printf("%u\n", word);
    }
    // Before the exporter frees the memory.
    check(cudaIpcCloseMemHandle(words));
    return 0;
}
