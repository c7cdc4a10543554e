#include "engine/route/backlog.h"

#include <algorithm>

namespace kvhaul::engine {

void Backlog::Add(const Span& span, int64_t row_bytes) {
  if (span.planes.empty() || span.rows.empty()) return;
  entries_.push_back({span, row_bytes});
  bytes_ += span.planes.size() * span.rows.size() * row_bytes;
}

std::vector<Span> Backlog::Take(int64_t max_bytes) {
  std::vector<Span> spans;
  int64_t used = 0;
  while (!entries_.empty()) {
    const auto [whole, row_bytes] = entries_.front();
    const int64_t room = std::max<int64_t>((max_bytes - used) / row_bytes, spans.empty() ? 1 : 0);
    if (room == 0) break;
    entries_.pop_front();

    // As many whole planes as fit, or else the first rows of one.
    const int64_t planes = std::clamp<int64_t>(room / whole.rows.size(), 1, whole.planes.size());
    const int64_t rows = std::min(room, whole.rows.size());
    const Span taken = {whole.piece,
                        {whole.planes.begin, whole.planes.begin + planes},
                        {whole.rows.begin, whole.rows.begin + rows}};
    for (const Span& rest : {Span{whole.piece, {taken.planes.end, whole.planes.end}, whole.rows},
                             Span{whole.piece, taken.planes, {taken.rows.end, whole.rows.end}}}) {
      if (!rest.planes.empty() && !rest.rows.empty()) entries_.push_front({rest, row_bytes});
    }
    spans.push_back(taken);
    bytes_ -= planes * rows * row_bytes;
    used = NextSpanOffset(used + planes * rows * row_bytes);
  }
  return spans;
}

}  // namespace kvhaul::engine
