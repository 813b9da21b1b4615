"""Writes ONNX's definitions of its function ops as C++ source, when Frit is built."""

import sys
from pathlib import Path

import onnx

SOURCE = """#include <span>

namespace frit::onnx {{

std::span<const unsigned char> definitions_model() {{
  static const unsigned char bytes[] = {{{}}};
  return bytes;
}}

}}  // namespace frit::onnx
"""


def definitions() -> onnx.ModelProto:
    """A function's `overload` is the first opset that it is for."""
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    # The body of such an op is made by ONNX's own code, for each node.
    without_body = {schema.name for schema in schemas if not schema.has_function}
    model = onnx.ModelProto()
    for schema in sorted(schemas, key=lambda schema: (schema.name, schema.since_version)):
        if schema.name in without_body:
            continue
        function = model.functions.add()
        function.CopyFrom(schema.function_body)
        function.ClearField("doc_string")
        function.overload = str(schema.since_version)
        for name, attribute in sorted(schema.attributes.items()):
            if attribute.default_value.type != onnx.AttributeProto.UNDEFINED:
                function.attribute_proto.append(attribute.default_value)
                function.attribute_proto[-1].name = name
        function.attribute.sort()
    return model


if __name__ == "__main__":
    content = definitions().SerializeToString(deterministic=True)
    Path(sys.argv[1]).write_text(SOURCE.format(",".join(map(str, content))))
