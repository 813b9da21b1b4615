#include <frit/model.h>

FRIT_MODEL(frit::Builder &model) {
  const auto x = model.input("x", frit::f32, {4096, 4096});
  const auto bright = model.activation("bright", x, "sigmoid");
  model.output("y", model.layer("blur", "acme.Blur", {bright}));
  model.fuse({"bright", "blur"});
  model.schedule("blur", frit::cpu, SCHEDULE);
}
