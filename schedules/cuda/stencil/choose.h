#pragma once

namespace frit::cuda {

// A thread makes a few neighbouring pixels of a vector of channels, and slides a window over them
// in its registers. Position axes count from the innermost.
struct StencilTiling {
  // If so, neighbouring threads take neighbouring pixels, since channels are few or are not last.
  bool is_by_pixels = false;
  int slide_axis = 0;
  int pixels = 1;
  int vector = 1;
  int channel_threads = 1;  // that lie side by side in a block
  int threads = 0;
  // If not 0, one line of the window is loaded once for all the pixels, and is so long.
  int staged = 0;
  int unrolled_axes = 0;  // of the taps, from `slide_axis` on
};

}  // namespace frit::cuda
