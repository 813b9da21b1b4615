// Schedules for test_user_schedules.py, and for the manual.

#include <frit/schedule.h>

FRIT_SCHEDULE(register_tiles, frit::Group &group) {
  Func output = group.output();
  Func sum = group.accumulator();
  const Var n = group.axis("n");
  const Var m = group.axis("m");
  const Var column;
  const Var row;
  const int rows = group.parameter("rows", {6, 4, 8});
  group.pack("weight", n, 24);
  output.tile(n, m, column, row, 24, rows).vectorize(column, 8).parallel(m);
  sum.compute_at(output, n).bound_extent(n, 24).bound_extent(m, rows);
  sum.vectorize(n, 8).unroll(n).unroll(m);
  sum.update().reorder(n, m, sum.rvars()[0]).vectorize(n, 8).unroll(n).unroll(m);
}

FRIT_SCHEDULE(plain_tiles, frit::Group &group) {
  const Var n = group.axis("n");
  const Var m = group.axis("m");
  const Var column;
  const Var row;
  group.output().tile(n, m, column, row, 16, 6).vectorize(column).unroll(row).parallel(m);
  group.accumulator().compute_at(group.output(), n);
}

FRIT_SCHEDULE(along_depth, frit::Group &group) {
  Func sum = group.accumulator();
  const RVar k = sum.rvars()[0];
  const RVar outer;
  const RVar inner;
  const Var lane;
  group.pack("weight", k, 8);
  Func partial = sum.update().split(k, outer, inner, 8).rfactor(inner, lane);
  sum.compute_at(group.output(), group.axis("n"));
  partial.compute_at(group.output(), group.axis("n")).update().vectorize(lane);
}

FRIT_SCHEDULE(thread_each, frit::Group &group) {
  const Var both;
  const Var block;
  const Var thread;
  group.output().fuse(group.axis("n"), group.axis("m"), both).gpu_tile(both, block, thread, 96);
}

FRIT_SCHEDULE(shared_tiles, frit::Group &group) {
  const Var n = group.axis("n");
  const Var m = group.axis("m");
  const Var column;
  const Var row;
  Func output = group.output().gpu_tile(n, m, column, row, 16, 8);
  Func left = group.func("left");
  left.compute_at(output, n).gpu_threads(left.args()[1]);
}

FRIT_SCHEDULE(overlapping, frit::Group &group) {
  group.output().vectorize(group.axis(0), 16, TailStrategy::ShiftInwards);
}

FRIT_SCHEDULE(split_sum, frit::Group &group) {
  Func squares = group.func("squares");
  const RVar outer;
  const RVar inner;
  const Var lane;
  Func partial = squares.update().split(squares.rvars()[0], outer, inner, 8).rfactor(inner, lane);
  squares.compute_at(group.output(), group.axis(0));
  partial.compute_at(group.output(), group.axis(0)).update().vectorize(lane);
}

FRIT_SCHEDULE(unknown_var, frit::Group &group) {
  group.output().vectorize(Var("nowhere"), 8);
}

FRIT_SCHEDULE(races, frit::Group &group) {
  group.accumulator().update().parallel(group.accumulator().rvars()[0]);
}

FRIT_SCHEDULE(bad_level, frit::Group &group) {
  group.accumulator().compute_at(group.output(), Var("nowhere"));
}

FRIT_SCHEDULE(open_vector, frit::Group &group) {
  group.output().vectorize(group.axis("m"));
}

FRIT_SCHEDULE(short_bound, frit::Group &group) {
  group.accumulator().compute_at(group.output(), group.axis("m")).bound_extent(group.axis("n"), 8);
}

FRIT_SCHEDULE(long_output, frit::Group &group) {
  group.output().bound(group.axis("n"), 0, 1000);
}

FRIT_SCHEDULE(asynchronous, frit::Group &group) {
  group.accumulator().compute_root().async();
}

FRIT_SCHEDULE(unknown_role, frit::Group &group) {
  group.func("scores").compute_root();
}

FRIT_SCHEDULE(bad_pack, frit::Group &group) {
  group.pack("weight", group.axis("m"), 8);
}
