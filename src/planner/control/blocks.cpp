#include "planner/control/blocks.h"

#include <algorithm>

#include "ir/collectives.h"
#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/layout.h"
#include "planner/control/timing.h"
#include "planner/memory/arena.h"

namespace frit {
namespace {

using runtime::Region;

class Splitter {
 public:
  explicit Splitter(const Graph &graph) : graph_(graph), timing_(graph) {
    for (Value value = 0; value < graph.size(); ++value) {
      const bool is_work = class_of(graph[value].op) != OpClass::control;
      if ((is_work && !timing_.is_repeated[value]) || ends_block(graph[value].op)) {
        members_[timing_.regions[value]][timing_.blocks[value]].push_back(value);
      }
    }
  }

  BasicBlocks split() {
    BasicBlocks result;
    result.flow.start = split(outermost);
    const size_t last = result.flow.start.back();
    result.flow.start.pop_back();
    const std::vector<size_t> writers = writers_of_updates(last);
    for (const Value state : graph_.nodes_of(Op::state)) {
      in_block(last, state);
    }
    for (const Value input : graph_.nodes_of(Op::input)) {
      in_block(last, input);
    }
    for (const auto &[name, value] : graph_.outputs) {
      blocks_[last].graph.outputs.push_back({name, in_block(last, value)});
    }
    for (size_t index = 0; index < writers.size(); ++index) {
      const auto &[name, value] = graph_.updates[index];
      blocks_[writers[index]].graph.updates.push_back({name, in_block(writers[index], value)});
    }
    for (BasicBlock &block : blocks_) {
      block.graph = remove_dead_code(block.graph);
    }
    result.last = std::move(blocks_.back());
    blocks_.pop_back();
    result.flow.sequences = std::move(blocks_);
    result.variables = plan_arena(lifetimes_);
    result.flow.slots = result.variables.slots;
    result.flow.symbols = symbols_.size();
    result.symbols = std::move(symbols_);
    return result;
  }

 private:
  // The last block, since a call may be refused before it. But with collectives nothing is bound,
  // and there a cache is written in place, by the block that reads its old value last.
  std::vector<size_t> writers_of_updates(size_t last) const {
    std::map<std::string, size_t> readers;
    const auto note = [&](Value value, size_t block) {
      if (is_updatable(graph_[value])) {
        readers[graph_[value].text("name")] = block;
      }
    };
    for (size_t block = 0; block <= last; ++block) {
      for (const auto &[value, copied] : copies_[block]) {
        note(value, block);
      }
    }
    for (const Value result : graph_.results()) {
      note(view_of(graph_, result).source, last);
    }
    const bool writes_early = !graph_.nodes_of(Op::wait).empty();
    std::vector<size_t> writers;
    for (const auto &[name, value] : graph_.updates) {
      const auto home = homes_.find(view_of(graph_, value).source);
      const bool is_early = writes_early && home != homes_.end() && readers.contains(name) &&
                            readers.at(name) == home->second;
      writers.push_back(is_early ? home->second : last);
    }
    return writers;
  }

  Region split(Value region) {
    Region blocks;
    members_[region].try_emplace(Timing::last_block);
    for (const auto &[time, members] : members_[region]) {
      const size_t block = blocks.emplace_back(add_block());
      for (const Value value : members) {
        if (!ends_block(graph_[value].op)) {
          copy(block, value);
          homes_[value] = block;
        }
      }
      // A loop may reuse the memory of a variable that is only there to be read by a bind.
      for (const Value value : members) {
        if (graph_[value].op == Op::bind) {
          add_bind(block, graph_[value]);
        } else if (const Node &node = graph_[value]; node.op == Op::require) {
          blocks_[block].controls.emplace_back(
              runtime::Assert<Dim>{node.dim("condition"), node.text("message")});
        }
      }
      for (const Value value : members) {
        if (graph_[value].op == Op::loop) {
          add_loop(block, value);
        } else if (graph_[value].op == Op::branch) {
          add_branch(block, value);
        } else if (graph_[value].op == Op::collective) {
          add_collective(block, value);
        } else if (graph_[value].op == Op::wait) {
          add_wait(block, value);
        }
      }
    }
    return blocks;
  }

  size_t add_block() {
    blocks_.emplace_back();
    copies_.emplace_back();
    return blocks_.size() - 1;
  }

  Value copy(size_t block, Value value) {
    Node node = graph_[value];
    if (node.op == Op::enter) {
      return copies_[block][value] = in_block(block, node.operands[0]);
    }
    for (Value &operand : node.operands) {
      operand = in_block(block, operand);
    }
    Graph &graph = blocks_[block].graph;
    return copies_[block][value] =
               node.op == Op::reindex
                   ? reindex(graph, node.operands[0], node.shape, node.dims("indices"))
                   : graph.add(std::move(node));
  }

  Value in_block(size_t block, Value value) {
    if (const auto found = copies_[block].find(value); found != copies_[block].end()) {
      return found->second;
    }
    if (timing_.is_repeated[value]) {
      return copy(block, value);
    }
    return copies_[block][value] = load(block, variable_of(value), graph_[value]);
  }

  size_t variable_of(Value value) {
    const Node &node = graph_[value];
    if (node.op == Op::result) {
      return results_.at(node.operands[0]).at(node.integer("index"));
    }
    if (!variables_.contains(value)) {
      variables_[value] = stored(homes_.at(value), value);
    }
    return variables_.at(value);
  }

  size_t add_variable(size_t block, Value like) {
    lifetimes_.push_back({bytes_in(graph_[like].type, graph_[like].shape), block, block});
    return lifetimes_.size() - 1;
  }

  void use(size_t block, const runtime::Reservation<Dim> &reservation) {
    blocks_[block].reservations.push_back(reservation);
    lifetimes_[reservation.variable].last = std::max(lifetimes_[reservation.variable].last, block);
  }

  static std::string name_of_variable(size_t variable) {
    return ".variable" + std::to_string(variable);
  }

  Value load(size_t block, size_t variable, const Node &like) {
    use(block, {variable, bytes_in(like.type, like.shape)});
    const Attributes attributes = {{"name", name_of_variable(variable)},
                                   {"variable", Dim(static_cast<int64_t>(variable))},
                                   {"writable", Dim(1)}};
    return blocks_[block].graph.add({Op::input, like.type, like.shape, {}, attributes});
  }

  // With a `row`, the variable holds that many of the value's like already.
  void store(size_t block, Value local, size_t variable, const Dim &row = 0) {
    BasicBlock &own = blocks_[block];
    const Node &node = own.graph[local];
    const Dim bytes = bytes_in(node.type, node.shape);
    own.graph.outputs.push_back({name_of_variable(variable), local});
    own.stores.push_back({Space::variable, variable, bytes * row, node.type, node.shape});
    use(block, {variable, bytes * (row + 1), row != 0});
  }

  size_t stored(size_t block, Value value) {
    const size_t variable = add_variable(block, value);
    store(block, in_block(block, value), variable);
    return variable;
  }

  runtime::BindDim<Dim> binding(const Dim &symbol, const Dim &value = 0) {
    const Atom &atom = *symbol.atom();
    const BoundSymbol bound =
        symbols_.try_emplace(atom.name, BoundSymbol{symbols_.size(), atom.range}).first->second;
    return {bound.position, atom.name, atom.range.min, atom.range.max, std::nullopt, value};
  }

  void assign(size_t block, const Node &definer, const Shape &values) {
    for (size_t index = 0; index < values.size(); ++index) {
      blocks_[block].controls.emplace_back(binding(definer.dims("defines")[index], values[index]));
    }
  }

  void add_bind(size_t block, const Node &bind) {
    runtime::BindDim<Dim> command = binding(bind.dims("defines").front());
    const Value count = in_block(block, bind.operands[0]);
    const auto [source, indices] = view_of(blocks_[block].graph, count);
    if (const Node &node = blocks_[block].graph[source]; node.op == Op::iota) {
      command.value = node.dim("value").substitute(indices);
    } else {
      command.variable = stored(block, bind.operands[0]);
    }
    blocks_[block].controls.emplace_back(command);
  }

  void add_collective(size_t block, Value value) {
    const Node &node = graph_[value];
    const Node &operand = graph_[node.operands[0]];
    std::vector<size_t> &variables = results_[value] = {stored(block, node.operands[0])};
    if (works_in_place(node)) {
      variables.push_back(variables.front());
    } else {
      const Dim bytes = bytes_in(operand.type, collective_shape(node, operand));
      variables.push_back(lifetimes_.size());
      lifetimes_.push_back({bytes, block, block});
      use(block, {variables.back(), bytes});
    }
    const auto number = [&](const char *name) { return static_cast<int>(node.integer(name)); };
    blocks_[block].controls.emplace_back(runtime::Collective<Dim>{
        {operation_of(node), combine_of(node), operand.type, number("rank"), number("ranks"),
         number("root"), variables.front(), variables.back()},
        element_count(operand.shape)});
  }

  void add_wait(size_t block, Value value) {
    const std::vector<size_t> &variables = results_.at(graph_[value].operands[0]);
    for (const size_t variable : variables) {
      lifetimes_[variable].last = std::max(lifetimes_[variable].last, block);
    }
    results_[value] = {variables.back()};
    blocks_[block].controls.emplace_back(runtime::Wait());
  }

  void add_branch(size_t block, Value value) {
    const Node &branch = graph_[value];
    std::vector<size_t> &results = results_[value];
    for (const Value result : values_of_side(branch, 0)) {
      results.push_back(add_variable(block, result));
    }
    runtime::If<Dim> command{branch.dim("condition")};
    for (const int side : {0, 1}) {
      Region &region = side == 0 ? command.then : command.otherwise;
      region = split(branch.operands[side]);
      for (size_t index = 0; index < results.size(); ++index) {
        const Value result = in_block(region.back(), values_of_side(branch, side)[index]);
        store(region.back(), result, results[index]);
      }
      assign(region.back(), branch, sizes_of_side(branch, side));
    }
    blocks_[block].controls.emplace_back(command);
  }

  void add_loop(size_t block, Value value) {
    const LoopOperands loop(graph_[value]);
    const Node &region = graph_[loop.region];
    const Shape &symbols = region.dims("defines");
    assign(block, region, region.dims("initial"));
    for (size_t index = 0; index < symbols.size(); ++index) {
      const Atom &last = *graph_[value].dims("defines")[index].atom();
      symbols_[last.name] = {binding(symbols[index]).symbol, last.range};
    }
    std::vector<size_t> &results = results_[value];
    for (const Value carry : loop.carries) {
      results.push_back(variables_[carry] = stored(block, graph_[carry].operands[0]));
    }

    const size_t first = blocks_.size();
    Region body = split(loop.region);
    for (const Value row : loop.rows) {
      results.push_back(add_variable(block, row));
      store(body.back(), in_block(body.back(), row), results.back(), symbols[1]);
    }
    assign(body.back(), region, graph_[value].dims("next"));
    carry_on(loop, body);
    blocks_[block].controls.emplace_back(runtime::While{binding(symbols[0]).symbol, body});

    // What the body finds in memory must be there for the next step too.
    for (Lifetime &lifetime : lifetimes_) {
      if (lifetime.first < first && lifetime.last >= first) {
        lifetime.last = blocks_.size() - 1;
      }
    }
  }

  // A carry is updated in place, unless its shape changes. Then one more block copies it back, once
  // the symbols have their next values.
  void carry_on(const LoopOperands &loop, Region &body) {
    const size_t end = body.back();
    for (size_t index = 0; index < loop.carries.size(); ++index) {
      const Node &carry = graph_[loop.carries[index]];
      const size_t variable = variables_.at(loop.carries[index]);
      if (carry.shape == graph_[loop.next[index]].shape) {
        in_block(end, loop.carries[index]);
        blocks_[end].spares[variable] = add_variable(end, loop.carries[index]);
        const Value next = in_block(end, loop.next[index]);
        blocks_[end].graph.updates.push_back({name_of_variable(variable), next});
        continue;
      }
      if (body.back() == end) {
        body.push_back(add_block());
      }
      store(body.back(), load(body.back(), stored(end, loop.next[index]), carry), variable);
    }
  }

  const Graph &graph_;
  Timing timing_;
  std::map<Value, std::map<int, std::vector<Value>>> members_;  // by region, and then by block
  std::vector<BasicBlock> blocks_;
  std::vector<std::map<Value, Value>> copies_;  // what stands for the graph's values in each block
  std::map<Value, size_t> homes_;               // the block that computes a value
  std::map<Value, size_t> variables_;
  std::map<Value, std::vector<size_t>> results_;  // the variables of each control op
  std::vector<Lifetime> lifetimes_;               // of each variable, in blocks
  std::map<std::string, BoundSymbol> symbols_;
};

}  // namespace

BasicBlocks split_into_blocks(const Graph &graph) {
  return has_control_flow(graph) ? Splitter(graph).split() : BasicBlocks{.last = {graph}};
}

}  // namespace frit
