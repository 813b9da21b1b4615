// Arithmetic, conversions and barriers, and the instructions that change only a GPU's speed.

#include <cmath>

#include "numbers.h"
#include "ptx.h"

namespace shim {
namespace {

void do_nothing(Call & /*call*/) {}

float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

// Also packs two halves, or unpacks them.
void move_32_bits(Call &call) {
  const Word bits = call.size(1) == 2 ? (call.get(1) & 0xffff) | call.get(1, 1) << 16 : call.get(1);
  call.set(bits);
  if (call.size(0) == 2) {
    call.set(bits >> 16, 1);
  }
}

template <typename Type>
void narrow_one(Call &call) {
  call.set(Type::narrow(call.real(1)));
}

template <typename Type>
void narrow_pair(Call &call) {
  call.set(Word{Type::narrow(call.real(1))} << 16 | Type::narrow(call.real(2)));
}

// A product of two halves is exact in a float, so only the sum is rounded twice.
template <typename Type>
void multiply_add_pair(Call &call) {
  const auto half = [&](int shift) {
    const auto operand = [&](size_t index) { return Type::widen(call.get(index) >> shift); };
    return Word{Type::narrow(operand(1) * operand(2) + operand(3))} << shift;
  };
  call.set(half(0) | half(16));
}

void look_up_bits(Call &call) {
  Word result = 0;
  for (int bit = 0; bit < 32; ++bit) {
    const Word row =
        (call.get(1) >> bit & 1) << 2 | (call.get(2) >> bit & 1) << 1 | (call.get(3) >> bit & 1);
    result |= (call.get(4) >> row & 1) << bit;
  }
  call.set(result);
}

// -0 is less than 0.
template <bool is_maximum>
void pick_or_pass_nan(Call &call) {
  const float x = call.real(1);
  const float y = call.real(2);
  const bool is_less = x < y || (x == y && std::signbit(x));
  call.set_real(std::isunordered(x, y) ? NAN : is_less == is_maximum ? y : x);
}

template <bool waits>
void use_named_barrier(Call &call) {
  with_warp(call, [](Lanes) {});
  const auto is_open = arrive_at_named_barrier(call.get(0), call.get(1));
  if (waits) {
    wait_until(is_open);
  }
}

constexpr Definition definitions[] = {
    {"mov.b32", move_32_bits},
    {"setp.ne.[bus]32", [](Call &call) { call.set(uint32_t(call.get(1) ^ call.get(2)) != 0); }},
    {"ex2.approx.ftz.f32", [](Call &call) { call.set_real(flushed(std::exp2(call.real(1)))); }},
    {"rcp.approx.ftz.f32", [](Call &call) { call.set_real(flushed(1 / flushed(call.real(1)))); }},
    {"lop3.b32", look_up_bits},
    {"xor.b32", [](Call &call) { call.set(call.get(1) ^ call.get(2)); }},
    {"fma.rn.bf16x2", multiply_add_pair<Bf16>},
    {"fma.rn.f16x2", multiply_add_pair<F16>},
    {"cvt.rn.satfinite.e4m3x2.f32",
     [](Call &call) { call.set(E4m3::narrow(call.real(1)) << 8 | E4m3::narrow(call.real(2))); }},
    {"min.NaN.f32", pick_or_pass_nan<false>},
    {"max.NaN.f32", pick_or_pass_nan<true>},

    {"cvt.f32.f16", [](Call &call) { call.set_real(F16::widen(call.get(1))); }},
    {"cvt.rn.f16.f32", narrow_one<F16>},
    {"cvt.rn.bf16.f32", narrow_one<Bf16>},
    {"cvt.rn.f16x2.f32", narrow_pair<F16>},
    {"cvt.rn.bf16x2.f32", narrow_pair<Bf16>},
    {"cvt.rn.tf32.f32", [](Call &call) { call.set(Tf32::round(call.get(1), true)); }},
    {"cvt.rna.tf32.f32", [](Call &call) { call.set(Tf32::round(call.get(1), false)); }},

    {"bar.sync", use_named_barrier<true>},
    {"bar.arrive", use_named_barrier<false>},
    {"barrier.cluster.arrive*(.release|.relaxed|.aligned)",
     [](Call &) { arrive_at_cluster_barrier(); }},
    {"barrier.cluster.wait*(.acquire|.aligned)", [](Call &) { await_cluster_barrier(); }},

    {"createpolicy.*", [](Call &call) { call.set(0); }},
    {"@(prefetch|cp.async.bulk.prefetch|griddepcontrol|setmaxnreg|fence|wgmma.fence).*",
     do_nothing},
};

}  // namespace

const std::span<const Definition> scalar_instructions = definitions;

}  // namespace shim
