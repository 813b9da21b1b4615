// What kernels call that the C library lacks.

#include <cstdint>

extern "C" uint64_t frit_integer_power(uint64_t base, uint64_t exponent) {
  uint64_t product = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    product *= exponent % 2 == 1 ? base : 1;
  }
  return product;
}
