// The public builder's calls that are no layer: ports, files and directives.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "formats/safetensors.h"
#include "frontend/onnx.h"
#include "ir/index_map.h"
#include "plugins/calls.h"
#include "target/target.h"

namespace frit::api {
namespace {

void direct(Builder::State &state, Directive directive, const Caller &caller) {
  directive.attributes["at"] = text_of(caller);
  state.directives.push_back(std::move(directive));
}

}  // namespace

Dim Builder::dim(Name name, int64_t min, int64_t max, Caller caller) {
  return call(caller, [&] {
    if (!state_.given_ranges.contains(name)) {
      state_.ranges[name] = {min, max};
    }
    state_.unused_ranges.erase(name);
    return Bridge::wrap(state_.builder.dim(name, state_.ranges.at(name)));
  });
}

Array Builder::input(Name name, Type type, const Shape &shape, Caller caller) {
  return call(caller, [&] {
    const Graph &graph = state_.builder.graph();
    for (const Value input : graph.nodes_of(Op::input)) {
      if (graph[input].text("name") == name) {
        fail("the model has an input '{}' already", name);
      }
    }
    return Bridge::wrap(state_.builder.input(name, Bridge::unwrap(type), Bridge::unwrap(shape)));
  });
}

void Builder::output(Name name, const Array &x, Caller caller) {
  call(caller, [&] {
    if (std::ranges::count(state_.builder.graph().outputs, name, &NamedValue::name) > 0) {
      fail("the model has an output '{}' already", name);
    }
    state_.builder.output(name, Bridge::unwrap(x));
  });
}

Array Builder::weight(Name name, Type type, const Shape &shape, Caller caller) {
  return call(caller, [&] {
    return Bridge::wrap(state_.builder.weight(name, Bridge::unwrap(type), Bridge::unwrap(shape)));
  });
}

Array Builder::arange(const Dim &count, Caller caller) {
  return call(caller, [&] {
    const frit::Shape shape = {Bridge::unwrap(count)};
    return Bridge::wrap(state_.builder.iota(shape, axes_of(shape)[0]));
  });
}

void Builder::load_weights(const std::string &file, Caller caller) {
  call(caller, [&] {
    for (auto &[name, values] : read_safetensors(file)) {
      state_.weights[name] = std::move(values);
    }
  });
}

void Builder::import_onnx(const std::string &file, Caller caller) {
  call(caller, [&] {
    const ImportedPorts ports =
        import_onnx_into(state_.builder, file, state_.ranges, state_.layers);
    for (const auto &[name, array] : ports.arrays) {
      state_.imported.insert_or_assign(name, array);
    }
    for (const std::string &name : ports.dims) {
      state_.unused_ranges.erase(name);
    }
  });
}

Array Builder::imported(Name name, Caller caller) {
  return call(caller, [&] {
    if (state_.imported.empty()) {
      fail("no file was imported, so there is no '{}'", name);
    }
    if (!state_.imported.contains(name)) {
      fail("what was imported has no input or output '{}'; it has '{}'", name,
           fmt::join(state_.imported | std::views::keys, "', '"));
    }
    return Bridge::wrap(state_.imported.at(name));
  });
}

void Builder::schedule(Name layer, Backend backend, Name schedule, Caller caller) {
  const std::string target = backend == cpu ? "cpu" : "cuda";
  direct(state_, {Directive::Kind::schedule, {layer}, {{"target", target}, {"name", schedule}}},
         caller);
}

void Builder::boundary_after(Name layer, Caller caller) {
  direct(state_, {Directive::Kind::boundary, {layer}}, caller);
}

void Builder::fuse(const std::vector<std::string> &layers, Caller caller) {
  direct(state_, {Directive::Kind::fuse, layers}, caller);
}

void Builder::require_fused(const std::vector<std::string> &layers, Caller caller) {
  direct(state_, {Directive::Kind::require_fused, layers}, caller);
}

void Builder::require_kernels_at_most(int count, Caller caller) {
  direct(state_, {Directive::Kind::require_kernels, {}, {{"most", frit::Dim(count)}}}, caller);
}

}  // namespace frit::api
