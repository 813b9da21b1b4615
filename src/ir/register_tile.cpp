#include "ir/register_tile.h"

namespace frit {

RegisterTile register_tile(const Target &target, const Dim & /*columns*/) {
  return {6, panel_columns(target)};
}

}  // namespace frit
