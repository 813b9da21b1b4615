#include "host/probe.h"

#include "host/checked.h"

namespace frit::host {

Probe::Probe(Session &session, const Call &call)
    : session_(session),
      table_(&session.model_->library().table<runtime::ProbeTable>(
          runtime::probe_version,
          ", so its kernels cannot be run apart; compile the model again")) {
  const frit_call completed = session.complete(call);
  checked(table_->bind, session.context_.get(), &completed);
  runtime::LaunchView view;
  for (uint32_t position = 0; table_->describe(session.context_.get(), position, &view);
       ++position) {
    if (!view.is_skipped) {
      launches_.push_back({position,
                           view.symbol,
                           {view.arguments, view.arguments + view.argument_count},
                           {view.dimensions, view.dimensions + view.dimension_count}});
    }
  }
}

std::vector<uint32_t> Probe::in_turn(size_t first, size_t count) const {
  std::vector<uint32_t> positions(count);
  for (size_t index = 0; index < count; ++index) {
    positions[index] = launches_[(first + index) % launches_.size()].position;
  }
  return positions;
}

void Probe::run(std::span<const uint32_t> positions) {
  checked(table_->run, session_.context_.get(), positions.data(),
          static_cast<uint32_t>(positions.size()));
}

}  // namespace frit::host
