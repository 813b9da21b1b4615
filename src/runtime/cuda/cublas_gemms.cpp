#include "runtime/cuda/cublas_gemms.h"

#include <algorithm>

// The library's matrices are column-major, so it is asked for the result's transpose: its A is our
// right operand, and its B our left.

namespace frit::runtime::cuda {
namespace {

using cublas::functions;
using cublas::require;
using Matrix = Gemm<Expression>::Matrix;

// What NVIDIA advises for an H100.
constexpr uint64_t workspace_bytes = uint64_t{32} << 20;
constexpr uint32_t alignment = 16;
constexpr size_t most_described = 1024;

int library_type(ElementType type) {
  return type == ElementType::bf16  ? cublas::type_bf16
         : type == ElementType::f16 ? cublas::type_f16
                                    : cublas::type_f32;
}

const Gemm<Expression> &gemm_of(const Command &command) {
  return std::get<ExternCall>(command.action).gemm;
}

void *address_of(const Job &job, const Command &command, const Matrix &matrix) {
  return static_cast<std::byte *>(job.pointers_of(command)[matrix.argument]) +
         job.values[matrix.offset];
}

template <typename Value>
void set_operation(const Owned &operation, int attribute, Value value) {
  require(functions().set_operation(operation.get(), attribute, static_cast<const void *>(&value),
                                    sizeof(Value)),
          "describe a GEMM");
}

template <typename Value>
void set_preference(const Owned &preference, int attribute, Value value) {
  require(functions().set_preference(preference.get(), attribute, &value, sizeof(Value)),
          "take a preference");
}

}  // namespace

CublasGemms::CublasGemms(bool is_needed) {
  if (!is_needed) {
    return;
  }
  Handle made = nullptr;
  require(functions().create(&made), "start");
  library_ = {made, functions().destroy};
  require(functions().create_preference(&made), "take a preference");
  preference_ = {made, functions().destroy_preference};
  set_preference(preference_, cublas::preference_workspace_bytes, workspace_bytes);
  // Its other ways to add the shares of a split depth round each of them to the result's type.
  set_preference(preference_, cublas::preference_reductions, cublas::reduction_in_f32);
  for (const int matrix : cublas::preference_alignments) {
    set_preference(preference_, matrix, alignment);
  }
  check(driver().allocate(&made, workspace_bytes), "allocate the workspace of cuBLASLt");
  workspace_ = {made, driver().free};
}

CublasGemms::Described CublasGemms::describe(const Job &job, const Command &command) const {
  const Gemm<Expression> &call = gemm_of(command);
  const auto layout_of = [&](const Matrix &matrix, ElementType type, Expression rows,
                             Expression columns) {
    Handle layout = nullptr;
    require(functions().create_layout(
                &layout, library_type(type), job.values[matrix.is_transposed ? rows : columns],
                job.values[matrix.is_transposed ? columns : rows], job.values[matrix.stride]),
            "describe a matrix");
    return Owned(layout, functions().destroy_layout);
  };
  Handle operation = nullptr;
  require(functions().create_operation(&operation, cublas::arithmetic_f32, cublas::type_f32),
          "describe a GEMM");
  Described described{.operation = {operation, functions().destroy_operation}};
  described.right = layout_of(call.right, call.operand_type, call.depth, call.columns);
  described.left = layout_of(call.left, call.operand_type, call.rows, call.depth);
  described.result = layout_of(call.result, call.result_type, call.rows, call.columns);
  set_operation<int>(described.operation, cublas::operation_transposes_a,
                     call.right.is_transposed ? 1 : 0);
  set_operation<int>(described.operation, cublas::operation_transposes_b,
                     call.left.is_transposed ? 1 : 0);
  if (call.bias) {
    set_operation(described.operation, cublas::operation_epilogue, cublas::epilogue_bias);
    // The choice goes by this address's alignment, and must suit every later bias too.
    set_operation(described.operation, cublas::operation_bias,
                  static_cast<std::byte *>(workspace_.get()) + alignment);
  }
  int found = 0;
  const Result status =
      functions().choose(library_.get(), operation, described.right.get(), described.left.get(),
                         described.result.get(), described.result.get(), preference_.get(), 1,
                         &described.choice, &found);
  require(status == cublas::not_supported ? 0 : status, "choose an algorithm");
  described.is_supported = status == 0 && found > 0;
  return described;
}

const CublasGemms::Described &CublasGemms::described_for(const Job &job, const Command &command) {
  const Gemm<Expression> &call = gemm_of(command);
  const Values &values = job.values;
  const std::array key = {static_cast<int64_t>(command.launch().kernel),
                          values[call.rows],
                          values[call.depth],
                          values[call.columns],
                          values[call.left.stride],
                          values[call.right.stride],
                          values[call.result.stride]};
  if (const auto found = described_.find(key); found != described_.end()) {
    return found->second;
  }
  if (described_.size() == most_described) {
    described_.clear();
  }
  return described_.emplace(key, describe(job, command)).first->second;
}

bool CublasGemms::takes(const Job &job, const Command &command) {
  const auto is_aligned = [](void *buffer) {
    return reinterpret_cast<uintptr_t>(buffer) % alignment == 0;
  };
  return std::holds_alternative<ExternCall>(command.action) &&
         job.values[gemm_of(command).slack] >= 0 &&
         std::ranges::all_of(job.pointers_of(command), is_aligned) &&
         described_for(job, command).is_supported;
}

void CublasGemms::run(const Job &job, const Command &command, Handle stream) {
  const Gemm<Expression> &call = gemm_of(command);
  const Described &described = described_for(job, command);
  const auto address = [&](const Matrix &matrix) { return address_of(job, command, matrix); };
  if (call.bias) {
    set_operation(described.operation, cublas::operation_bias, address(*call.bias));
  }
  const float product_scale = 1;
  const float addend_scale = call.addend ? 1 : 0;
  require(functions().multiply(
              library_.get(), described.operation.get(), &product_scale, address(call.right),
              described.right.get(), address(call.left), described.left.get(), &addend_scale,
              address(call.addend.value_or(call.result)), described.result.get(),
              address(call.result), described.result.get(), described.choice.algorithm.data(),
              workspace_.get(), workspace_bytes, stream),
          "launch a GEMM");
}

}  // namespace frit::runtime::cuda
