// Damage to bytes that have left the sender's gather and not yet reached the receiver's scatter.

#ifndef KVHAUL_TESTS_CONFORMANCE_DAMAGE_H_
#define KVHAUL_TESTS_CONFORMANCE_DAMAGE_H_

namespace kvhaul::test {

void FlipBit(char* byte, bool on_device);

// Flips a bit of the next chunk that this process lends, or hands to UCX.
void DamageNextChunkSent();

// Flips a bit in the next long run of this byte that this process reads from a socket.
void DamageNextRunReceived(char byte);

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_DAMAGE_H_
