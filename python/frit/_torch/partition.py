"""Splits a graph into parts to compile, and the nodes that run in eager around them."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass

import torch
from torch.fx import Node

from frit._torch.slices import slice_numbers
from frit._torch.translate import depends_on_data, is_complex, is_item, is_scalar, traced_value


@dataclass
class Part:
    inputs: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    # Results that are written over inputs, by those inputs. They are not among the outputs.
    updates: dict[Node, Node]


def _is_graph(node: Node) -> bool:
    """That of a branch or a loop."""
    return node.op == "get_attr" and traced_value(node) is None


class Partition:
    """Each node has a stage: even ones run in eager, and each odd one is a part.

    Views and arithmetic on sizes have no stage of their own. They cost next to nothing, so each
    reader repeats them. An output that is a view thus aliases its base, as it does in eager.
    So it is with complex tensors and the numbers of `item()`, which cannot pass between parts,
    and with the `portable` nodes, which each reader makes on its own device.

    Only in a backward graph does one part follow another at once, as its next slice.

    `updates` has the next values of inputs. A part writes one over its input if nothing else reads
    that input.
    """

    def __init__(
        self,
        graph: torch.fx.Graph,
        in_eager: Container[Node],
        portable: Container[Node],
        updates: Mapping[Node, Node],
    ) -> None:
        self._updates = updates
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._in_eager = in_eager
        self._portable = portable
        self._stage_of: dict[Node, int] = {}
        self._stages: dict[int, list[Node]] = {}
        slices = slice_numbers(graph, self.is_repeated)
        last_eager = 0
        for node in graph.nodes:
            stage = max((self._stage_of[operand] for operand in node.all_input_nodes), default=0)
            if self.is_repeated(node) or node.op == "output":
                self._stage_of[node] = stage
                continue
            if node.op == "call_function" and not is_item(node):
                stage = max(stage, 2 * len(self._order) * slices.get(node, 0))
                if node in in_eager:
                    # These keep their order, since they may draw random numbers.
                    stage = last_eager = max(stage + stage % 2, last_eager)
                else:
                    stage += 1 - stage % 2
            self._stage_of[node] = stage
            self._stages.setdefault(stage, []).append(node)

    def steps(self) -> list[Node | list[Part]]:
        """In the order in which they run, with parts that follow one another in one list."""
        steps: list[Node | list[Part]] = []
        for is_compiled, stages in itertools.groupby(sorted(self._stages), lambda k: k % 2):
            members = [self._stages[stage] for stage in stages]
            parts = map(self._part_of, members) if is_compiled else ()
            # An assertion has no result for an artifact to return.
            if with_results := [part for part in parts if part.outputs or part.updates]:
                steps.append(with_results)
            else:
                steps += itertools.chain(*members)
        return steps

    def is_repeated(self, node: Node) -> bool:
        if node.op != "call_function" or node in self._in_eager:
            return False
        if is_item(node):
            return self.is_repeated(node.args[0])
        if is_scalar(node) or is_complex(node) or node in self._portable:
            return True
        is_view = getattr(node.target, "is_view", False)
        return is_view and not any(map(is_complex, node.all_input_nodes))

    def stays_compiled(self, node: Node) -> bool:
        """Whether only parts read it."""
        return all(
            self.stays_compiled(user)
            if self.is_repeated(user)
            else user.op != "output" and self._stage_of[user] % 2 == 1
            for user in node.users
        )

    def _part_of(self, members: list[Node]) -> Part:
        own = set(members)
        nodes = set(members)
        inputs = set()
        waiting = list(members)
        while waiting:
            for operand in waiting.pop().all_input_nodes:
                is_size = is_scalar(operand) and not depends_on_data(operand)
                if operand in nodes or is_size or _is_graph(operand):
                    continue
                if self.is_repeated(operand):
                    nodes.add(operand)
                    waiting.append(operand)
                else:
                    inputs.add(operand)
        outputs = [
            node
            for node in members
            if isinstance(traced_value(node), torch.Tensor) and self._is_read_outside(node, own)
        ]
        updates = {
            old: new
            for old, new in self._updates.items()
            if new in own and old in inputs and not self._is_read_outside(old, own)
        }
        written = set(updates.values())
        outputs = [node for node in outputs if node not in written]
        return Part(self._sorted(inputs), self._sorted(nodes), outputs, updates)

    def _is_read_outside(self, node: Node, members: set[Node]) -> bool:
        return any(
            self._is_read_outside(user, members) if self.is_repeated(user) else user not in members
            for user in node.users
        )

    def _sorted(self, nodes: set[Node]) -> list[Node]:
        return sorted(nodes, key=self._order.__getitem__)
