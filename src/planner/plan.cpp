#include "planner/plan.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ir/compose.h"
#include "ir/text.h"
#include "kernel/family.h"
#include "passes/fix_symbols.h"
#include "planner/control/blocks.h"
#include "planner/control/hints.h"
#include "planner/control/largest_shapes.h"
#include "planner/control/regroup_collectives.h"
#include "planner/directives.h"
#include "planner/fusion/choose_layouts.h"
#include "planner/fusion/close_calls.h"
#include "planner/fusion/describe.h"
#include "planner/fusion/fuse_per_tile.h"
#include "planner/lowering/legalize.h"
#include "planner/lowering/lower.h"
#include "planner/lowering/prepare.h"
#include "planner/memory/arena.h"
#include "planner/memory/join_in_place.h"
#include "planner/memory/memory.h"
#include "planner/precision/narrowing.h"
#include "planner/precision/rounding.h"

namespace frit {
namespace {

using Homes = std::map<Value, Buffer>;

Port port_of(const std::string &name, const Node &node) {
  return {name, node.type, node.shape};
}

Verdict verdict_of(const Decision &decision) {
  return {std::string(decision.family->name), decision.choice.variant, decision.choice.microseconds,
          decision.refusals};
}

// The position in `list` of the item known as `key`, which is appended if it is new.
template <typename Item>
size_t position_of(std::vector<Item> &list, std::map<std::string, size_t> &positions,
                   const std::string &key, Item item) {
  const auto [found, is_new] = positions.emplace(key, list.size());
  if (is_new) {
    list.push_back(std::move(item));
  }
  return found->second;
}

// As the copy before a scatter does, when nothing else needs the data. So one token of a cache
// writes one row.
bool copies_onto_itself(const Graph &graph, const FusedGroup &group, const Launch &launch) {
  const auto only_moves = [&](const auto &member) {
    return graph[member.first].op == Op::copy || graph[member.first].op == Op::reindex;
  };
  return launch.in_place && std::ranges::all_of(group.members, only_moves) &&
         launch.arguments.front().type == launch.arguments.back().type;
}

Graph with_numbered_sizes(const Graph &kernel, const std::map<std::string, BoundSymbol> &bound,
                          Launch &launch) {
  Substitutions numbered;
  for (Value value = 0; value < kernel.size() && !bound.empty(); ++value) {
    kernel[value].for_each_atom([&](const Atom &atom) {
      if (bound.contains(atom.name) && !numbered.contains(atom.name)) {
        const std::string name = "data." + std::to_string(numbered.size());
        numbered.emplace(atom.name, Dim::symbol(name, atom.range));
        launch.sizes.emplace(name, Dim::symbol(atom.name, atom.range));
      }
    });
  }
  return numbered.empty() ? kernel : with_symbols(kernel, numbered);
}

std::vector<Transfer> transfers_of(const EntryPlan &entry, const Machine &machine) {
  std::vector<Transfer> transfers;
  size_t launches = 0;
  size_t waited = 0;
  for (const Sequence &sequence : entry.flow.sequences) {
    launches += sequence.launches.size();
    for (const runtime::Control<Dim> &control : sequence.controls) {
      if (const auto *collective = std::get_if<runtime::Collective<Dim>>(&control)) {
        const auto &[exchange, elements] = *collective;
        const double bytes = nominal(elements) * bytes_of(exchange.type);
        transfers.push_back({*collective,
                             machine.link.microseconds(exchange.operation, bytes, exchange.ranks),
                             launches});
      } else if (std::holds_alternative<runtime::Wait>(control)) {
        transfers[waited++].wait = launches;
      }
    }
  }
  return transfers;
}

// With collectives every size is known as a call starts, so all its sequences can have one arena,
// with the variables at its end.
void place_in_arena(EntryPlan &entry, const Arena &variables) {
  Dim start;
  for (const Sequence &sequence : sequences_of(entry)) {
    start = max(start, aligned(sequence.arena_bytes));
  }
  for (Sequence &sequence : sequences_of(entry)) {
    sequence.arena_bytes = start + variables.bytes;
    for (runtime::Reservation<Dim> &reservation : sequence.reservations) {
      reservation.offset = start + variables.offsets[reservation.variable];
    }
  }
}

class Planner {
 public:
  Planner(const Machine &machine, PlanOptions options)
      : machine_(machine), options_(std::move(options)) {}

  Plan plan(const Model &model) {
    Preparation preparation(machine_.target.precision);
    // A directive may name a layer.
    const Joining joining = !options_.fuse || !model.directives.empty() ? Joining::never
                            : model.entries.size() == 1                 ? Joining::freely
                                                                        : Joining::alike;
    std::vector<Graph> graphs;
    const auto lower_block = [&](BasicBlock &block) {
      if (options_.lowers) {
        block.graph = prepare_operands(lower(std::move(block.graph), machine_), machine_, joining);
      }
      block.graph = graphs.emplace_back(legalize(preparation.take_from(block.graph)));
    };
    std::vector<BasicBlocks> entries;
    for (const Entry &entry : model.entries) {
      Graph graph = mark_schedules(entry.graph, model.directives, machine_.target);
      if (joining != Joining::never) {
        graph = regroup_collectives(std::move(graph), machine_);
      }
      entries.push_back(
          split_into_blocks(machine_.runs_behind_host ? without_hints(graph) : graph));
      std::ranges::for_each(entries.back().flow.sequences, lower_block);
      lower_block(entries.back().last);
    }
    check_layers_exist(graphs, model.directives);
    plan_prepare(legalize(preparation.graph()));
    for (size_t index = 0; index < entries.size(); ++index) {
      plan_.entries.push_back(plan_entry(model.entries[index], entries[index], model.directives));
    }
    return std::move(plan_);
  }

 private:
  void plan_prepare(const Graph &graph) {
    Homes homes = source_homes(graph);
    Dim end = 0;
    for (const NamedValue &output : graph.outputs) {
      const Node &node = graph[output.value];
      prepared_.push_back({Space::prepared, 0, end, node.type, node.shape});
      homes[view_of(graph, output.value).source] = prepared_.back();
      end = end + aligned(bytes_in(node.type, node.shape));
    }
    plan_.prepared_bytes = end.evaluate({});
    plan_.prepare = plan_sequence(graph, std::move(homes), /*fuse=*/true, {}, ElementType::f32);
  }

  EntryPlan plan_entry(const Entry &source, const BasicBlocks &blocks,
                       const Directives &directives) {
    const Graph &graph = source.graph;
    EntryPlan entry{.name = source.name,
                    .flow = {{}, blocks.flow.start, blocks.flow.slots, blocks.flow.symbols},
                    .bound_symbols = blocks.symbols,
                    .largest_outputs = largest_shapes(graph)};
    bound_symbols_ = blocks.symbols;
    std::map<std::string, size_t> inputs;
    for (const Value input : graph.nodes_of(Op::input)) {
      inputs.emplace(graph[input].text("name"), entry.inputs.size());
      entry.inputs.push_back(port_of(graph[input].text("name"), graph[input]));
    }
    for (const BasicBlock &block : blocks.flow.sequences) {
      entry.flow.sequences.push_back(plan_block(block, inputs, block.stores, directives));
    }
    std::vector<Buffer> outputs;
    for (const auto &[name, value] : graph.outputs) {
      outputs.push_back({Space::output, outputs.size(), 0, graph[value].type, graph[value].shape});
      entry.outputs.push_back(port_of(name, graph[value]));
    }
    entry.sequence = plan_block(blocks.last, inputs, outputs, directives);
    entry.transfers = transfers_of(entry, machine_);
    if (!entry.transfers.empty()) {
      place_in_arena(entry, blocks.variables);
    }
    check_kernel_count(entry, directives);
    return entry;
  }

  Sequence plan_block(const BasicBlock &block, const std::map<std::string, size_t> &inputs,
                      const std::vector<Buffer> &outputs, const Directives &directives) {
    const Graph &graph = block.graph;
    Homes homes = source_homes(graph);
    for (const Value input : graph.nodes_of(Op::input)) {
      const Node &node = graph[input];
      homes[input] =
          node.attributes.contains("variable")
              ? Buffer{Space::variable, static_cast<size_t>(node.integer("variable")), 0, node.type,
                       node.shape}
              : Buffer{Space::input, inputs.at(node.text("name")), 0, node.type, node.shape};
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      homes[view_of(graph, graph.outputs[index].value).source] = outputs[index];
    }
    std::map<std::string, Buffer> updatable;
    for (const auto &[value, home] : homes) {
      if (is_updatable(graph[value])) {
        updatable.emplace(graph[value].text("name"), home);
      }
    }
    for (const auto &[state, value] : graph.updates) {
      homes[view_of(graph, value).source] = updatable.at(state);
    }
    Sequence sequence =
        plan_sequence(graph, std::move(homes), options_.fuse, directives,
                      stored_type(machine_.target.precision), options_.judge, block.spares);
    std::ranges::copy(block.reservations, std::back_inserter(sequence.reservations));
    std::ranges::copy(block.controls, std::back_inserter(sequence.controls));
    return sequence;
  }

  Homes source_homes(const Graph &graph) {
    Homes homes;
    for (Value value = 0; value < graph.size(); ++value) {
      const Node &node = graph[value];
      if (node.attributes.contains("prepared")) {
        homes[value] = prepared_.at(node.integer("prepared"));
      } else if (node.op == Op::weight) {
        homes[value] = {Space::weight, weight_index(node), 0, node.type, node.shape};
      } else if (node.op == Op::state) {
        homes[value] = {Space::state, state_index(node), 0, node.type, node.shape};
      } else if (node.op == Op::constant && !uniform_value(graph, value)) {
        homes[value] = {Space::constant, plan_.constants.size(), 0, node.type, node.shape};
        plan_.constants.push_back(node.tensor("value"));
      }
    }
    return homes;
  }

  size_t weight_index(const Node &node) {
    return position_of(plan_.weights, weights_, node.text("name"),
                       port_of(node.text("name"), node));
  }

  size_t state_index(const Node &node) {
    const StatePlan state{port_of(node.text("name"), node), node.text("initial") == "weight"};
    if (state.starts_as_weight) {
      weight_index(node);
    }
    return position_of(plan_.states, states_, state.port.name, state);
  }

  size_t kernel_index(const Graph &kernel) {
    return position_of(plan_.kernels, kernels_, text_of(kernel), kernel);
  }

  Storage storage_of(const Graph &graph, const Homes &homes, const Layouts &layouts,
                     ElementType narrow) const {
    Storage storage{.rounded = rounded_values(graph), .layouts = layouts};
    const std::vector<bool> narrowable = narrowable_values(graph);
    for (Value value = 0; value < graph.size(); ++value) {
      storage.types.push_back(narrowable[value] ? narrow : graph[value].type);
    }
    for (const auto &[value, home] : homes) {
      storage.types[value] = home.type;
      const bool is_loaded = graph[value].op == Op::weight || graph[value].op == Op::constant;
      if (is_loaded && machine_.overlaps_launches) {
        storage.fixed.insert(value);
      }
      const bool is_aligned = home.space != Space::input && home.space != Space::output &&
                              always_divides(buffer_alignment, home.offset);
      if (!is_aligned && machine_.aligns_vectors) {
        storage.unaligned.insert(value);
        if (graph[value].op == Op::scatter) {
          storage.unaligned.insert(graph[value].operands[0]);
        }
      }
    }
    return storage;
  }

  Sequence plan_sequence(Graph graph, Homes homes, bool fuse, const Directives &directives,
                         ElementType narrow, const CloseCallJudge &judge = nullptr,
                         const std::map<size_t, size_t> &spares = {}) {
    // What has no inputs runs once, at load, and in order.
    const bool is_call = !graph.nodes_of(Op::input).empty();
    const FusionRules rules = fusion_rules(graph, directives);
    Grouping grouping = group_nodes(graph, machine_, fuse, rules);
    if (fuse) {
      choose_layouts(graph, grouping);
    }
    Storage storage = storage_of(graph, homes, grouping.layouts, narrow);
    if (judge && fuse && directives.empty()) {
      settle_close_calls(graph, machine_, storage, homes, judge, grouping);
    }
    if (fuse && is_call) {
      fuse_per_tile(graph, machine_, storage, homes, rules, grouping);
    }
    check_fused(graph, grouping, directives);
    if (fuse && is_call && directives.empty()) {
      join_in_place(graph, machine_, homes, storage, grouping);
    }
    std::vector<Kernel> kernels;
    for (const FusedGroup &group : grouping.groups) {
      kernels.push_back(extract_kernel(graph, group, storage));
    }
    const bool has_branches = machine_.overlaps_launches && is_call;
    const Placement placement = place_values(graph, grouping.groups, kernels, storage,
                                             std::move(homes), spares, has_branches);

    Sequence sequence{.arena_bytes = placement.arena_bytes};
    std::vector<Launch> launches = describe_groups(graph, grouping);
    for (size_t step = 0; step < launches.size(); ++step) {
      for (const auto *values :
           {&std::as_const(kernels[step].inputs), &std::as_const(grouping.groups[step].outputs)}) {
        for (const Value value : *values) {
          launches[step].arguments.push_back(placement.buffers.at(value));
        }
      }
      launches[step].in_place = placement.in_place[step];
      if (!copies_onto_itself(graph, grouping.groups[step], launches[step])) {
        append(sequence, std::move(launches[step]), kernels[step].graph);
      }
    }
    for (const auto &[from, to] : placement.late_updates) {
      if (to.space == Space::variable) {
        sequence.reservations.push_back({from.index, bytes_in(from.type, from.shape)});
        sequence.controls.emplace_back(runtime::Swap{from.index, to.index});
        continue;
      }
      append(sequence, {.arguments = {from, to}, .kind = "pointwise", .ops = {"copy"}},
             copy_kernel(to.type, to.shape));
    }
    return sequence;
  }

  void append(Sequence &sequence, Launch launch, Graph kernel) {
    launch.elements = element_count(launch.arguments.back().shape);
    for (const Value scatter : kernel.nodes_of(Op::scatter)) {
      launch.elements =
          min(launch.elements, element_count(kernel[kernel[scatter].operands[1]].shape));
    }
    if (launch.elements != 0) {
      kernel = with_numbered_sizes(kernel, bound_symbols_, launch);
      launch.kernel = kernel_index(kernel);
      if (launch.kernel == verdicts_.size()) {
        ScheduleParameters defaults;
        verdicts_.push_back(verdict_of(decide(describe_fusion(kernel, machine_, defaults))));
      }
      launch.verdict = verdicts_[launch.kernel];
      sequence.launches.push_back(std::move(launch));
    }
  }

  const Machine &machine_;
  PlanOptions options_;
  Plan plan_;
  std::vector<Buffer> prepared_;
  std::map<std::string, BoundSymbol> bound_symbols_;  // of the entry that it is at
  std::vector<Verdict> verdicts_;                     // by kernel
  std::map<std::string, size_t> weights_;
  std::map<std::string, size_t> states_;
  std::map<std::string, size_t> kernels_;
};

}  // namespace

Plan plan_model(const Model &model, const Machine &machine, const PlanOptions &options) {
  return Planner(machine, options).plan(model);
}

}  // namespace frit
