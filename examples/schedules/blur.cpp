// One algorithm, and three schedules for it.

#include <frit/layer.h>

struct Blur : frit::Layer<Blur> {
  Input<Func> image{"image"};
  Output<Func> blurred{"blurred"};

  static frit::Shapes shapes(const frit::Shapes &inputs) { return {inputs[0]}; }

  void generate() {
    const Var x("x");
    const Var y("y");
    Func across("across");
    across(x, y) = image(x - 1, y) + image(x, y) + image(x + 1, y);
    blurred(x, y) = (across(x, y - 1) + across(x, y) + across(x, y + 1)) * (1.0F / 9);
  }
};
FRIT_LAYER(Blur, "acme.Blur")

// Each stage passes over the whole image, through memory.
FRIT_SCHEDULE(unfused, frit::Group &group) {
  for (Func stage : {group.func("image"), group.func("across"), group.output()}) {
    stage.compute_root().vectorize(stage.args()[0], group.lanes()).parallel(stage.args()[1], 32);
  }
}

// Nothing is stored, so the layer before the blur is computed nine times for each pixel.
FRIT_SCHEDULE(fused, frit::Group &group) {
  group.output().vectorize(group.axis("x"), group.lanes()).parallel(group.axis("y"), 32);
}

// Each stage is computed once for a tile, and stays in the cache until it is read.
FRIT_SCHEDULE(tiled, frit::Group &group) {
  const Var x = group.axis("x");
  const Var y = group.axis("y");
  const Var column;
  const Var row;
  const int rows = group.parameter("rows", {32, 16, 64});
  Func output = group.output();
  output.tile(x, y, column, row, 1024, rows).vectorize(column, group.lanes()).parallel(y);
  for (Func stage : {group.func("image"), group.func("across")}) {
    stage.compute_at(output, x).vectorize(stage.args()[0], group.lanes());
  }
}
