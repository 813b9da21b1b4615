#include <frit/model.h>

FRIT_MODEL(frit::Builder &model) {
  const frit::Dim time = model.dim("time", 1, 512);
  const auto x = model.input("x", frit::f32, {time, 64});
  const auto up = model.linear("up", x, 256);
  model.output("y", model.layer("snake", "acme.Snake", {up}, {{"alpha", 1.5}}));
  model.require_fused({"up", "snake"});

  const auto gate = model.activation("gate", x, "sigmoid");
  const auto smooth = model.layer("smooth", "acme.Smooth", {gate});
  model.output("envelope", model.activation("level", smooth, "log"));
  model.require_fused({"gate", "smooth", "level"});

  model.require_kernels_at_most(2);
}
