/* A profiler that prints each range of NVTX. It takes the protocol from NVIDIA's own header. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *label) {
  return dprintf(1, "push %s\n", label);
}

static int pop(void) {
  return dprintf(1, "pop\n");
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  const NvtxExportTableVersionInfo *version = get_export_table(NVTX_ETID_VERSIONINFO);
  const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
  if (version->struct_size != sizeof *version || version->version != NVTX_VERSION ||
      callbacks->struct_size != sizeof *callbacks) {
    return 0;
  }
  version->SetInjectionNvtxVersion(NVTX_VERSION);

  const unsigned sizes[] = {[NVTX_CB_MODULE_CORE] = NVTX_CBID_CORE_SIZE,
                            [NVTX_CB_MODULE_CUDA] = NVTX_CBID_CUDA_SIZE,
                            [NVTX_CB_MODULE_OPENCL] = NVTX_CBID_OPENCL_SIZE,
                            [NVTX_CB_MODULE_CUDART] = NVTX_CBID_CUDART_SIZE,
                            [NVTX_CB_MODULE_CORE2] = NVTX_CBID_CORE2_SIZE,
                            [NVTX_CB_MODULE_SYNC] = NVTX_CBID_SYNC_SIZE};
  NvtxFunctionTable table = NULL;
  for (int module = NVTX_CB_MODULE_SYNC; module >= NVTX_CB_MODULE_CORE; --module) {
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size != sizes[module]) {
      return 0;
    }
    for (unsigned function = 1; function < size; ++function) {
      *table[function] = NULL;
    }
  }
  *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
