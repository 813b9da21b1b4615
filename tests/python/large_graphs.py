"""Graphs of any number of nodes, in the text form, each of a build that could slow a planner.

Each function gives the lines between the input `%0` and the output, whose value comes last. All
have few distinct kernels.
"""

HEAD = ["frit 1", "dim n 1..64", "entry main {", '%0 = input f32[n, 8] name="x"']


def chain(nodes):
    return [f"%{step + 1} = negate(%{step})" for step in range(nodes)]


def views(nodes):
    shapes = ["f32[8, n]", "f32[n, 8]"]
    return [
        f"%{step + 1} = reindex(%{step}) {shapes[step % 2]} indices=[$1, $0]"
        for step in range(nodes)
    ]


def layers(nodes):
    """Residual blocks, with weights of their own and one mask that they all read."""
    lines = ["%mask = softmax(%0)"]
    for step in range(nodes // 7):
        lines += [
            f'%w{step} = weight f32[8, 8] name="w{step}"',
            f'%n{step} = layer_norm(%{step}) epsilon=1e-5 @"norm.{step}"',
            f'%p{step} = matmul(%n{step}, %w{step}) @"project.{step}"',
            f"%m{step} = multiply(%p{step}, %mask)",
            f"%a{step} = abs(%m{step})",
            f"%b{step} = negate(%a{step})",
            f"%{step + 1} = add(%b{step}, %{step})",
        ]
    return lines


def skips(nodes):
    """As in a U-Net or a backward pass, each value of the first half lives into the second."""
    depth = nodes // 3
    lines = [f"%{step + 1} = softmax(%{step})" for step in range(depth)]
    for step in range(depth, 2 * depth):
        lines += [
            f"%s{step} = softmax(%{step})",
            f"%{step + 1} = add(%s{step}, %{2 * depth - step - 1})",
        ]
    return lines


def fan(nodes):
    """One value has a quarter of the graph as its readers, and their results are summed."""
    lines = ["%shared = negate(%0)"]
    for step in range(nodes // 4):
        lines += [
            f'%w{step} = weight f32[8] name="w{step}"',
            f"%b{step} = reindex(%w{step}) f32[n, 8] indices=[$1]",
            f"%m{step} = multiply(%shared, %b{step})",
            f"%{step + 1} = add(%{step}, %m{step})",
        ]
    return lines


def constants(nodes):
    """All but the last node is known when compiling, and each is as large as a fold may be."""
    lines = ["%i = iota i64[512, 8] value=$0 + $1", "%c0 = cast(%i) f32[512, 8]"]
    lines += [f"%c{step + 1} = negate(%c{step})" for step in range(nodes)]
    return [*lines, f"%c = reindex(%c{nodes}) f32[n, 8] indices=[$0, $1]", "%y = add(%0, %c)"]


def parts(nodes):
    """One concat takes a quarter of the graph, as the steps of an unrolled loop are stacked."""
    count = nodes // 4
    lines = []
    for step in range(count):
        lines += [
            f'%w{step} = weight f32[1, 8] name="w{step}"',
            f"%b{step} = reindex(%w{step}) f32[n, 8] indices=[0, $1]",
            f"%m{step} = multiply(%0, %b{step})",
            f"%s{step} = softmax(%m{step})",
        ]
    return [*lines, f"%y = concat({', '.join(f'%s{step}' for step in range(count))}) axis=1"]


BUILDS = [chain, views, layers, skips, fan, constants, parts]


def text_of(lines):
    return "\n".join([*HEAD, *lines, f"output y = {lines[-1].split()[0]}", "}"])
