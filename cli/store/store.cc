#include "cli/store/store.h"

#include <algorithm>

#include "absl/log/log.h"
#include "base/status_macros.h"
#include "cli/deployment.h"
#include "cli/store/tool_name.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

using std::chrono::milliseconds;

constexpr int64_t kMaxAttachmentBytes = 64 << 20;  // In all. They lie beside the pool.
constexpr std::chrono::seconds kConnectTimeout(10);
constexpr std::chrono::minutes kIdleSource(10);  // Then its connection is closed.

}  // namespace

Store::Store(Agent& agent, const Pool& pool, milliseconds time_to_live)
    : agent_(agent), pool_(pool), time_to_live_(time_to_live), room_(pool.layout()) {}

Store::~Store() {
  for (const auto& [key, job] : jobs_) job.transfer.Cancel();
}

Store::Clock::time_point Store::Turn() {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    Remove(entries_.find(expiries_.begin()->second), "expired");
  }
  std::erase_if(sources_,
                [&](const auto& source) { return source.second.used + kIdleSource < now; });
  // The transfers that ended before an event are dealt with before it.
  const std::vector<Event> events = agent_.DrainEvents();
  for (const Transfer& transfer : agent_.Drain()) OnEnd(transfer);
  for (const Event& event : events) OnEvent(event);
  return expiries_.empty() ? now + kIdleSource
                           : std::min(now + kIdleSource, expiries_.begin()->first);
}

void Store::OnEvent(const Event& event) {
  const auto stored = FindStored(event.key);
  switch (event.kind) {
    case Event::Kind::kOffer:
      if (const Status taken = Take(event); !taken.ok()) Answer(event, taken);
      return;
    case Event::Kind::kWant:
      if (stored != entries_.end()) return Serve(event, stored->second);
      if (event.instance.starts_with(kToolPrefix)) {
        return Answer(event, Error(Code::kAborted, "it no longer has ", Quoted(event.key)));
      }
      wants_.emplace(event.key, event.instance, event.attempt);
      return;
    case Event::Kind::kWantGone:
      wants_.erase({event.key, event.instance, event.attempt});
      return;
    case Event::Kind::kRelease:
      if (stored != entries_.end()) return Remove(stored, "released");
      if (entries_.contains(event.key)) entries_.at(event.key)->released = true;
      return;
    case Event::Kind::kQuestion:
      return OnQuestion(event);
  }
}

void Store::OnQuestion(const Event& event) {
  store::Question question;
  if (!question.ParseFromString(event.question) ||
      question.body_case() == store::Question::BODY_NOT_SET) {
    return Answer(event, Invalid("the node agent does not understand the question"));
  }
  if (question.has_fetch()) {
    const store::Question::Fetch& fetch = question.fetch();
    return OnEvent({.kind = Event::Kind::kOffer,
                    .id = event.id,
                    .instance = event.instance,
                    .key = std::string(fetch.entry().key()),
                    .attempt = ++fetches_,
                    .leader = std::string(fetch.from()),
                    .tokens = fetch.entry().tokens(),
                    .prefix = fetch.entry().prefix(),
                    .timeout = milliseconds(fetch.timeout_ms())});
  }
  store::Listing listing;
  listing.set_address(agent_.address());
  if (question.has_list()) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) List(entry, listing);
  } else if (const auto entry =
                 FindStored(std::string(question.has_find() ? question.find() : question.remove()));
             entry != entries_.end()) {
    List(entry, listing);
    if (question.has_remove()) Remove(entry, "removed");
  }
  Answer(event, {}, listing);
}

Status Store::Take(const Event& offer) {
  if (offer.prefix < 0 || offer.prefix > offer.tokens || offer.tokens > kMaxTokens) {
    return Invalid("there is no request of ", offer.tokens, " tokens with a prefix of ",
                   offer.prefix);
  }
  if (census_.draining)
    return Refuse("draining", Error(Code::kUnavailable, "the node agent is shutting down"));
  if (FindStored(offer.key) != entries_.end()) {
    return Refuse("duplicate",
                  Error(Code::kAlreadyExists, "the node agent already has ", Quoted(offer.key)));
  }
  // That try may have failed already, without our having heard yet.
  if (entries_.contains(offer.key)) {
    return Refuse("duplicate", Error(Code::kUnavailable, "an earlier try at ", Quoted(offer.key),
                                     " is still arriving"));
  }
  if (std::ssize(entries_) >= kMaxEntries || attachment_bytes_ >= kMaxAttachmentBytes) {
    return Refuse(
        "full", Error(Code::kResourceExhausted, "the node agent is full: it has ", entries_.size(),
                      " entries, with ", Bytes(attachment_bytes_), " of attachments"));
  }
  const Result<std::shared_ptr<const Selection>> pages = room_.Reserve(offer.tokens, offer.prefix);
  if (!pages.ok())
    return Refuse(pages.status().remedy() == Remedy::kRetryLater ? "full" : "unfit",
                  pages.status());
  KVHAUL_ASSIGN_OR_RETURN(const Peer source, PeerAt(offer.leader));
  KVHAUL_ASSIGN_OR_RETURN(Transfer receive,
                          agent_.Receive(source, offer.key, pool_, **pages,
                                         {.attempt = offer.attempt, .timeout = offer.timeout}));
  const std::shared_ptr<Entry> entry = entries_[offer.key] = std::make_shared<Entry>(*pages);
  jobs_.emplace(offer.key, Job{std::move(receive), entry, offer});
  return {};
}

Status Store::Refuse(const std::string& cause, Status status) {
  ++census_.refusals[cause];
  return status;
}

Result<Peer> Store::PeerAt(const std::string& address) {
  auto source = sources_.find(address);
  if (source == sources_.end()) {
    KVHAUL_ASSIGN_OR_RETURN(Peer peer, agent_.Connect(address, {.timeout = kConnectTimeout}));
    source = sources_.emplace(address, Source{std::move(peer)}).first;
  }
  source->second.used = Clock::now();
  return source->second.peer;
}

void Store::OnEnd(const Transfer& transfer) {
  const std::string& key = transfer.key();
  const auto [first, last] = jobs_.equal_range(key);
  const Job job = std::move(
      jobs_
          .extract(std::find_if(
              first, last, [&](const auto& other) { return other.second.transfer == transfer; }))
          .mapped());
  const Status status = *transfer.Poll();
  if (!status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 1) << Quoted(key)
                                << (transfer.is_send() ? " did not reach "
                                                       : " did not arrive from ")
                                << Quoted(job.cause.instance) << ": " << status.message();
  }
  if (transfer.is_send()) return;
  Answer(job.cause, Within(status, "the node agent at ", agent_.address()));
  if (!status.ok()) {
    entries_.erase(key);
    return;
  }
  job.entry->attachment = transfer.attachment();
  job.entry->bytes = transfer.stats().bytes;
  Keep(key, *job.entry);
  for (auto want = wants_.lower_bound({key, "", 0});
       want != wants_.end() && std::get<0>(*want) == key; want = wants_.erase(want)) {
    Serve({.kind = Event::Kind::kWant,
           .instance = std::get<1>(*want),
           .key = key,
           .attempt = std::get<2>(*want)},
          job.entry);
  }
  if (job.entry->released) Remove(entries_.find(key), "released");
}

void Store::Keep(const std::string& key, Entry& entry) {
  entry.expiry = Clock::now() + time_to_live_;
  expiries_.emplace(*entry.expiry, key);
  census_.stored_bytes += entry.bytes;
  attachment_bytes_ += std::ssize(entry.attachment);
}

void Store::Serve(const Event& want, const std::shared_ptr<Entry>& entry) {
  const Result<Transfer> send = agent_.Send(
      want.key, pool_, *entry->pages,
      {.attempt = want.attempt, .attachment = entry->attachment, .receiver = want.instance});
  if (!send.ok()) return Answer(want, send.status());
  jobs_.emplace(want.key, Job{*send, entry, want});
}

void Store::Remove(Entries::iterator entry, const std::string& cause) {
  ++census_.removals[cause];
  census_.stored_bytes -= entry->second->bytes;
  attachment_bytes_ -= std::ssize(entry->second->attachment);
  expiries_.erase({*entry->second->expiry, entry->first});
  entries_.erase(entry);
}

void Store::Answer(const Event& event, const Status& status, const store::Listing& listing) {
  const Status answered = agent_.Answer(event, status, listing.SerializeAsString());
  LOG_IF(ERROR, !answered.ok()) << "cannot answer " << Quoted(event.instance) << ": "
                                << answered.message();
}

Store::Entries::iterator Store::FindStored(const std::string& key) {
  const auto found = entries_.find(key);
  return found != entries_.end() && found->second->expiry ? found : entries_.end();
}

void Store::List(Entries::const_iterator entry, store::Listing& listing) {
  const Entry& stored = *entry->second;
  if (!stored.expiry) return;
  store::Listing::Entry& line = *listing.add_entries();
  line.set_key(entry->first);
  line.set_tokens(stored.pages->tokens);
  line.set_prefix(stored.pages->prefix);
  line.set_bytes(stored.bytes);
  line.set_expires_in_ms(std::chrono::ceil<milliseconds>(*stored.expiry - Clock::now()).count());
}

void Store::Drain() {
  const std::scoped_lock lock(mutex_);
  census_.draining = true;
}

bool Store::busy() const {
  const std::scoped_lock lock(mutex_);
  return !jobs_.empty();
}

Census Store::Count() const {
  const std::scoped_lock lock(mutex_);
  Census census = census_;
  census.stored = std::ssize(expiries_);
  census.arriving = std::ssize(entries_) - census.stored;
  census.waiting_receivers = std::ssize(wants_);
  const std::vector<Group>& groups = pool_.layout().groups;
  for (size_t i = 0; i < groups.size(); ++i) {
    census.pages.push_back({groups[i].name, groups[i].pages, room_.free_pages(i)});
  }
  return census;
}

}  // namespace kvhaul::cli
