#include "generators/contraction.h"

namespace frit {

class Matmul : public Halide::Generator<Matmul> {
 public:
  Input<Func> a{"a"};
  Input<Func> b{"b"};
  Input<int> rows{"rows"};
  Input<int> columns{"columns"};  // that `b` can be read at, which packing may have rounded up
  Input<int> depth{"depth"};
  Output<Func> result{"result"};

  void generate() { result(_) = contract(a, b, rows, columns, depth)(_); }
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Matmul, matmul)
