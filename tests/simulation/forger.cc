#include "tests/simulation/forger.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/limits.h"
#include "google/protobuf/unknown_field_set.h"
#include "tests/simulation/message_kinds.h"

namespace kvhaul::simulation {
namespace {

// The wire format as a tree of numbered fields, so the forger needs no word of new ones.
using Fields = google::protobuf::UnknownFieldSet;
using Field = google::protobuf::UnknownField;

constexpr int kMostFields = 8;  // In a message's body.
constexpr int kFlood = 1100;    // Past the limits on what a link may have pending.

constexpr auto kEdges = std::to_array<int64_t>(
    {0, 1, 255, engine::kMaxRanks, engine::kMaxLayers, engine::kMaxBuffers, engine::kSlotBytes,
     engine::kMaxTokens, engine::kMaxRowBytes, INT32_MAX, INT32_MIN, UINT32_MAX,
     engine::kMaxPoolBytes, int64_t{1} << 62, INT64_MAX, INT64_MIN});

// How rarely a forger picks on a kind. A lie in an early message keeps the later ones from coming.
int OddsOf(std::string_view kind) {
  const auto among = [&](std::initializer_list<std::string_view> kinds) {
    return std::ranges::find(kinds, kind) != kinds.end();
  };
  if (among({"hello", "proof", "follow", "ping", "pong"})) return 40;
  if (among({"member", "route", "pool", "want", "claim", "verdict"})) return 10;
  return kind == "ready" ? 4 : 2;
}

bool IsNested(const Field& field) { return field.type() == Field::TYPE_LENGTH_DELIMITED; }

// Leans towards nested fields, where most of the numbers are.
int DrawField(const Fields& fields, Dice& dice) {
  const int index = dice.Below(fields.field_count());
  return IsNested(fields.field(index)) ? index : dice.Below(fields.field_count());
}

}  // namespace

Forger::Forger(World& world) : world_(world), dice_(world.dice) {
  for (const std::string_view kind : kMessageKinds) {
    if (dice_.OneIn(OddsOf(kind))) targets_.insert(kind);
  }
}

void Forger::Tamper(int channel, std::string& envelope) {
  wire::Envelope honest;
  if (!honest.ParseFromString(envelope)) return world_.Violate("a malformed envelope");
  std::vector<std::string>& held = held_[channel];
  const std::vector<std::string> overdue = std::exchange(held, {});
  std::vector<std::string> messages;
  for (const wire::Message& message : honest.messages()) {
    seen_.push_back(message.SerializeAsString());
    if (!targets_.contains(KindOf(message)) || dice_.OneIn(2)) {
      messages.push_back(seen_.back());
      continue;
    }
    world_.Tell("forged: ", KindOf(message));
    world_.Count(absl::StrCat("forged ", KindOf(message)));
    Forge(seen_.back(), messages, held);
  }
  messages.insert(messages.end(), overdue.begin(), overdue.end());

  Fields forged;
  for (const std::string& message : messages) {
    forged.AddLengthDelimited(wire::Envelope::kMessagesFieldNumber, message);
  }
  (void)forged.SerializeToString(&envelope);
  if (dice_.OneIn(2000)) {
    world_.Count("damaged envelope");
    MutateBytes(envelope);
  }
}

void Forger::Forge(std::string message, std::vector<std::string>& out,
                   std::vector<std::string>& held) {
  switch (dice_.Below(16)) {
    case 0:
      return world_.Count("dropped message");
    case 1:
      world_.Count("delayed message");
      return held.push_back(std::move(message));
    case 2:
      world_.Count("repeated message");
      out.insert(out.end(), dice_.OneIn(16) ? kFlood : 1, message);
      break;
    case 3:
      world_.Count("replayed message");
      out.push_back(dice_.Among(seen_));
      break;
    case 4:
      world_.Count("mutated bytes");
      MutateBytes(message);
      break;
    case 5:
      world_.Count("mutated twin");
      MutateField((dice_.OneIn(2) ? out : held).emplace_back(message));
      break;
    default:
      world_.Count("mutated field");
      do {
        MutateField(message);
      } while (dice_.OneIn(3));
  }
  out.push_back(std::move(message));
}

void Forger::MutateField(std::string& message) {
  Fields fields;
  if (!fields.ParseFromString(message)) return MutateBytes(message);  // Text, or a packed array.
  // A field that is 0 is not on the wire, so it can only be changed by adding it.
  if (fields.empty() || (fields.field_count() > 1 && dice_.OneIn(6))) {
    fields.AddVarint(dice_.Between(1, kMostFields), Mutated(0));
  } else {
    const int index = DrawField(fields, dice_);
    Field& field = *fields.mutable_field(index);
    if (dice_.OneIn(20)) {
      fields.DeleteSubrange(index, 1);
    } else if (IsNested(field)) {
      std::string nested(field.length_delimited());
      if (dice_.OneIn(20)) {
        fields.AddLengthDelimited(field.number(), nested);
      } else {
        MutateField(nested);
        field.set_length_delimited(nested);
      }
    } else if (field.type() == Field::TYPE_VARINT) {
      field.set_varint(Mutated(field.varint()));
    } else if (field.type() == Field::TYPE_FIXED32) {
      field.set_fixed32(Mutated(field.fixed32()));
    } else if (field.type() == Field::TYPE_FIXED64) {
      field.set_fixed64(Mutated(field.fixed64()));
    }
  }
  (void)fields.SerializeToString(&message);
}

void Forger::MutateBytes(std::string& bytes) {
  if (bytes.empty()) return bytes.push_back(dice_.Below(256));
  const size_t at = dice_.Below(bytes.size());
  const size_t word_at = at / 4 * 4;
  const size_t word_bytes = std::min<size_t>(4, bytes.size() - word_at);
  uint64_t word = 0;
  switch (dice_.Below(5)) {
    case 0:
      bytes[at] ^= 1 << dice_.Below(8);
      break;
    case 1:
      bytes[at] = Mutated(bytes[at]);
      break;
    case 2:
      bytes.resize(dice_.OneIn(2) ? at : word_at);
      break;
    case 3:
      bytes += bytes.substr(word_at);
      break;
    default:
      std::memcpy(&word, &bytes[word_at], word_bytes);
      word = Mutated(word);
      std::memcpy(&bytes[word_at], &word, word_bytes);
  }
}

// A near miss gets past the checks that an extreme does not.
uint64_t Forger::Mutated(uint64_t number) {
  switch (dice_.Below(5)) {
    case 0:
    case 1:
      return number + dice_.Pick({-2, -1, 1, 2});
    case 2:
      return dice_.OneIn(2) ? number / 2 : number << dice_.Between(1, 40);
    default:
      const uint64_t edge = dice_.Among(kEdges);
      return edge + dice_.Between(-1, 1);
  }
}

}  // namespace kvhaul::simulation
