#pragma once

#include "ir/graph.h"

namespace frit {

// Replaces matmul(softmax(matmul(q, k)), v), where nothing else reads the scores and the result
// `fits_attention_kernel`. It takes in:
// - constant positive factors or divisors of q, k and the scores;
// - masks added to the scores;
// - a select of -inf that hides whole keys. One that differs between queries stays, since it also
//   hides a NaN score, which no added mask does;
// - a select of 0 for NaN after the softmax, as PyTorch exports. That costs a reduction of v, but
//   for a self-attention whose mask is made of constants and weights. There it is taken to mean
//   that a wholly masked row is 0, and a score that overflows or a weight that is NaN gives NaN.
Graph recognise_attention(const Graph &graph);

}  // namespace frit
