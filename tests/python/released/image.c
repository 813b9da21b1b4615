/* What the release linked to its runtime for scale.frit, with the kernel written out. */

__asm__(
    ".pushsection .rodata\n.globl frit_image_plan\nfrit_image_plan:\n"
    ".incbin \"plan.json\"\n.byte 0\n.popsection");
const char frit_image_constants[1];

static int multiply(void **arguments) {
  const float *x = arguments[1];
  const float *scale = arguments[2];
  float *y = arguments[3];
  for (int index = 0; index < *(int *)arguments[4] * 4; ++index) {
    y[index] = x[index] * scale[index % 4];
  }
  return 0;
}

void *const frit_image_kernels[] = {(void *)multiply};

const void *frit_runtime_table(unsigned version);
const void *model_api(unsigned version) {
  return frit_runtime_table(version);
}
