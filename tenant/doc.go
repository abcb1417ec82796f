// Package tenant holds what fairshard decides about tenants without asking Redis: which names and policies are
// valid, which shard a tenant lives on, and which shard or queue a consumer serves next.
//
// Programs need only [Policy], [Unlimited], the limits, [CheckName] and [Shard]. The rest serves this module's other
// packages, and may change.
//
// # Invariants
//
//   - Nothing here does I/O or reads a clock: time is passed in.
//   - [Shard] is part of the storage format. Its result for a name and a count never changes.
//   - A [Scheduler] advances the virtual clocks of all its busy shards by equal amounts. Each shard serves its
//     tenants against its own clock, so tenants share by weight across shards, with any number of consumers.
package tenant
