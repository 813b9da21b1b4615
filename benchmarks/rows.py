"""Which workloads each target runs, in what type, and against which peers."""

from dataclasses import dataclass, field

FRIT = "frit"
# Frit's call replayed as a CUDA graph, as its peers are. It shows what Python costs, and counts
# toward no ratio.
FRIT_CAPTURED = "frit-captured"
# Frit with an artifact for a range of shapes.
FRIT_DYNAMIC = "frit-dynamic"
# The same, with kernels for the row's shape too.
FRIT_SPECIALIZED = "frit-specialized"
# Frit on the row's module in bfloat16.
FRIT_BF16 = "frit-bf16"
# Frit's step of decoding early in the cache, where the row's own is at its end.
FRIT_EARLY = "frit-early"
# Frit with --vendor-libraries, on the rows whose products are large enough for that to matter.
FRIT_VENDOR = "frit-vendor"
# Frit as the backend of torch.compile, and its peer there: Inductor as it comes, with no graph.
FRIT_BACKEND = "frit-backend"
PLAIN_COMPILE = "plain-compile"
# These run in the process of Frit's own call.
RIDERS = (FRIT_CAPTURED, FRIT_EARLY)
# Not a workload: what the machine can do at best.
CEILINGS = "ceilings"

PEERS = {
    "cpu": ("eager", "compile", "onnxruntime", "openvino"),
    "cuda": ("eager", "compile", "max-autotune"),
}
TITLES = {
    FRIT: "Frit",
    FRIT_CAPTURED: "Frit, captured",
    FRIT_VENDOR: "Frit, cuBLASLt",
    FRIT_BACKEND: "Frit as a backend",
    PLAIN_COMPILE: "torch.compile as it comes",
    "eager": "Eager",
    "compile": "torch.compile",
    "max-autotune": "max-autotune",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}


# The geometric mean of its ratios that each suite of general rows is to reach, and their least.
MEAN_GOALS = {
    "zoo": {"cpu": 1.5, "cuda": 1.4},
    "sweep": {"cpu": 1.8, "cuda": 1.15},
    "f32": {"cuda": 1.3},
    "tf32": {"cuda": 1.1},
}
LEAST_GOALS = {
    "zoo": {"cpu": 1.05, "cuda": 1.0},
    "sweep": {"cpu": 0.9, "cuda": 0.8},
    "f32": {"cuda": 1.0},
    "tf32": {"cuda": 0.9},
}
SEED_VARIABLE = "FRIT_SWEEP_SEED"
# The rows that PyTorch runs channels-last.
OF_IMAGES = (
    "resnet",
    "mobilenet",
    "convnext",
    "efficientnet",
    "regnet",
    "densenet",
    "swin",
    "dinov2",
    "image_decoder",
    "softmax_channels",
    "group_norm",
    "instance_norm",
    "squeeze_excite",
    "pixel_shuffle",
    "bilinear",
    "max_pool",
    "depthwise",
    "grouped",
    "dilated",
    "transposed",
)


@dataclass(frozen=True)
class Row:
    name: str
    goal: float | None  # the fastest peer's time over Frit's; a row with none has no peers
    dtype: str = "float32"
    # Other ways to run it with Frit, which count toward no ratio. Each may have a goal: the most
    # that it should take of Frit's usual time.
    variants: dict[str, float | None] = field(default_factory=dict)
    goal_over_eager: float | None = None
    suite: str = "workloads"

    def systems(self, target: str) -> tuple[str, ...]:
        if self.suite in MEAN_GOALS:
            routes = (FRIT_BACKEND, PLAIN_COMPILE) if self.suite != "sweep" else ()
            return (FRIT, *(peer for peer in PEERS[target] if peer != "max-autotune"), *routes)
        if self.has_varying_lengths:
            return (FRIT, "compile")
        if self.is_training:
            return (FRIT, "eager", "compile")
        captured = (FRIT_CAPTURED,) if target == "cuda" else ()
        return (FRIT, *captured, *self.variants, *(PEERS[target] if self.goal else ()))

    @property
    def workload(self) -> str:
        return "bert_b1" if self.has_varying_lengths else self.name.partition("@")[0]

    @property
    def threads(self) -> int | None:
        """If the name ends with a number of them."""
        count = self.name.partition("@")[2]
        return int(count) if count else None

    @property
    def is_model(self) -> bool:
        return "_b" in self.workload or self.has_cache or self.is_training

    @property
    def is_training(self) -> bool:
        return self.name.startswith("train_")

    @property
    def has_cache(self) -> bool:
        """Then the peers' weights are not frozen, since freezing takes the cache for a weight."""
        return self.name.startswith(("decode", "prefill"))

    @property
    def is_large(self) -> bool:
        """Its name gives its billions of parameters. It is built while no other such is."""
        return self.workload.endswith("b")

    @property
    def has_varying_lengths(self) -> bool:
        """Then each call has a new length and new pointers, and no graph can be replayed."""
        return self.name == "bert_varying"

    @property
    def is_convolutional(self) -> bool:
        return self.name.startswith(OF_IMAGES)


ANY_SHAPE: dict[str, float | None] = {FRIT_DYNAMIC: 1.1, FRIT_SPECIALIZED: 1.05}
ROWS = {
    "cpu": (
        Row("chain", 2.5),
        Row("linear_relu", 1.0),
        Row("matmul_softmax", 1.3),
        Row("gelu_norm", 2.0),
        Row("attention_1k", 1.4),
        Row("minilm_b1", 1.1, variants=ANY_SHAPE | {FRIT_BF16: None}),
        Row("minilm_b1_s16", None, variants=ANY_SHAPE),
        Row("minilm_b8_s100", None, variants=ANY_SHAPE),
        Row("bert_b1", 1.1),
        Row("resnet50_b1", 1.1),
        Row("vit_b1", 1.0),
        Row("mobilenet_b1", 1.0),
        Row("whisper_b1", 1.0),
        Row("decode_135m", 2.0, variants={FRIT_BF16: 1 / 1.7}),
        Row("train_minilm", 1.2, goal_over_eager=1.2),
    ),
    "cuda": (
        Row("chain", 0.98),
        Row("linear_relu", 1.5),
        Row("matmul_softmax", 1.5),
        Row("gelu_norm", 2.0, "bfloat16"),
        Row("attention_1k", 0.95, "bfloat16"),
        Row("attention_4k", 0.95, "bfloat16"),
        Row("minilm_b1", 1.3, "bfloat16"),
        Row("bert_b1", 1.3, "bfloat16", {FRIT_DYNAMIC: 1.15}),
        Row("bert_b32", 1.05, "bfloat16", {FRIT_DYNAMIC: 1.15, FRIT_VENDOR: None}),
        Row("bert_varying", 1.0, "bfloat16"),
        Row("resnet50_b1", 1.1, "bfloat16"),
        Row("resnet50_b32", 1.0, "bfloat16"),
        Row("prefill_1b", 1.0, "bfloat16", {FRIT_VENDOR: None}),
        Row("decode_1b", 1.45, "bfloat16", {FRIT_EARLY: 1.0}),
        Row("decode_7b", 1.3, "bfloat16", {FRIT_EARLY: 1.0}),
        Row("train_bert", 1.0, "bfloat16", goal_over_eager=1.3),
        Row("train_gpt2", 1.0, "bfloat16", goal_over_eager=1.3),
        *(
            Row(f"train_{model}", 0.9, "bfloat16", goal_over_eager=0.9)
            for model in ("resnet50", "convnext", "t5", "dinov2", "qwen3")
        ),
    ),
}
THREAD_ROWS = tuple(
    Row(f"{workload}@{threads}", 1.0)
    for workload in ("bert_b1", "resnet50_b1", "decode_135m")
    for threads in (1, 4, 16)
)


def rows_of(suite: str, target: str) -> tuple[Row, ...]:
    if suite not in MEAN_GOALS:
        return THREAD_ROWS if suite == "threads" else ROWS[target]
    import zoo

    dtype = "bfloat16" if target == "cuda" and not suite.endswith("f32") else "float32"
    least = LEAST_GOALS[suite][target]
    return tuple(Row(name, least, dtype, suite=suite) for name in zoo.builders(suite, target))


def row_named(target: str, name: str, suite: str = "workloads") -> Row:
    return next(row for row in rows_of(suite, target) if row.name == name)
