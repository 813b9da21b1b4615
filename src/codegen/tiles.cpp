#include "codegen/tiles.h"

#include <ranges>

namespace frit {
namespace {

namespace ir = Halide::Internal;

class IntoTile : public ir::IRMutator {
 public:
  explicit IntoTile(const std::map<std::string, Expr> &offsets) : offsets_(offsets) {}

 private:
  using IRMutator::visit;

  ir::Stmt visit(const ir::For *op) override {
    return ir::For::make(op->name, op->min, op->extent, ir::ForType::Serial, op->partition_policy,
                         op->device_api, mutate(op->body));
  }

  ir::Stmt visit(const ir::Store *op) override {
    const auto offset = offsets_.find(op->name);
    return offset == offsets_.end()
               ? ir::Stmt(op)
               : ir::Store::make(op->name, op->value, ir::simplify(op->index + offset->second),
                                 op->param, op->predicate, {});
  }

  const std::map<std::string, Expr> &offsets_;
};

}  // namespace

TileLoop::TileLoop(int64_t tiles)
    : count(static_cast<int>(tiles)), tile("tile_number", 0, 0, count - 1) {}

Place place_of(const Band &band, const Loops &loops, const TileLoop &loop, const Symbols &symbols) {
  const Dim first = band.first(Dim::axis(0, loop.count));
  return {.axis = static_cast<int>(loops.extents.size() - 1 - band.loop),
          .first = symbols.expression(first, {loop.tile}) * static_cast<int>(band.unit),
          .count = static_cast<int>(band.count * band.unit)};
}

Composer::Reader tile_reader(const Group &stage, const Place &place, const Symbols &symbols) {
  return [=, &symbols](const Dim &address, const std::vector<Expr> &axes) -> Expr {
    const Indices indices = unflatten(address, stage.loops.extents);
    std::vector<Expr> element;
    for (const Dim &index : indices | std::views::reverse) {
      const int axis = static_cast<int>(element.size());
      const Expr start = axis == place.axis ? place.first : 0;
      element.push_back(ir::promise_clamped(symbols.expression(index, axes) - start, 0,
                                            symbols.expression(stage.extents[axis] - 1)));
    }
    return stage.output(element);
  };
}

ir::Stmt for_each_tile(const ir::Stmt &nest, const TileLoop &loop) {
  const std::string name = ir::unique_name("each_tile");
  const ir::Stmt body = ir::substitute(loop.tile.name(), ir::Variable::make(Halide::Int(32), name),
                                       IntoTile(loop.offsets).mutate(nest));
  return ir::For::make(name, 0, loop.count, ir::ForType::Parallel, Halide::Partition::Never,
                       Halide::DeviceAPI::None, body);
}

}  // namespace frit
