#include "generators/contraction.h"

namespace frit {

class Matmul : public Halide::Generator<Matmul> {
 public:
  GeneratorParam<int> depth_block{"depth_block", 0};
  GeneratorParam<bool> marks_rows{"marks_rows", false};
  Input<Func> a{"a"};
  Input<Func> b{"b"};
  Input<int> rows{"rows"};
  Input<int> columns{"columns"};  // that `b` can be read at, which packing may have rounded up
  Input<int> depth{"depth"};
  Output<Func> result{"result"};

  void generate() {
    result(_) = contract(a, b, rows, columns, depth, {depth_block, marks_rows})(_);
  }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Matmul, matmul)
