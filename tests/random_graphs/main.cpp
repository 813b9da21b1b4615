// `random_graph SEED FOLDER [STEPS]` writes a seed's model.frit and model.safetensors; a folder
// callN for each call, with its inputs and the reference's outputs as NAME.npy; and tolerances.npy.
// With an element type for SEED, it writes that type's graph of edge values.

#include "random_graphs/random_graph.h"

#include <filesystem>
#include <fstream>
#include <iostream>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "ir/text.h"
#include "random_graphs/edge_values.h"

namespace frit::random_graphs {
namespace {

namespace fs = std::filesystem;

void write_call(const Graph &graph, const Arguments &call, const fs::path &folder) {
  fs::create_directories(folder);
  auto input = call.inputs.begin();
  for (const Value value : graph.nodes_of(Op::input)) {
    write_npy(folder / (graph[value].text("name") + ".npy"), *input++);
  }
  const Results results = interpret(graph, call);
  auto output = results.outputs.begin();
  for (const NamedValue &named : graph.outputs) {
    write_npy(folder / (named.name + ".npy"), *output++);
  }
}

void write(const RandomGraph &random, const fs::path &folder) {
  for (size_t index = 0; index < random.calls.size(); ++index) {
    write_call(random.graph, random.calls[index], folder / ("call" + std::to_string(index)));
  }
  std::ofstream(folder / "model.frit") << text_of(random.graph);
  write_safetensors(folder / "model.safetensors", random.calls[0].weights);
  write_npy(folder / "tolerances.npy",
            Tensor::of_reals(ElementType::f64, {std::ssize(random.tolerances)}, random.tolerances));
}

}  // namespace
}  // namespace frit::random_graphs

int main(int count, char **arguments) try {
  using namespace frit::random_graphs;
  if (count != 3 && count != 4) {
    std::cerr << "usage: random_graph SEED|TYPE FOLDER [STEPS]\n";
    return 2;
  }
  const auto steps = count == 4 ? std::optional(std::stoi(arguments[3])) : std::nullopt;
  const auto type = frit::element_type_named(arguments[1]);
  write(type ? edge_value_graph(*type) : random_graph(std::stoull(arguments[1]), steps),
        arguments[2]);
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
