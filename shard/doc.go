// Package shard is fairshard's storage: the keys of a queue, the job record, and the atomic operations on them, each
// one Lua script with one typed wrapper. The root package, consumer and admin are built on it; other programs should
// use those, as this package's API follows the storage and may change with it.
//
// A queue is a hub, which holds its settings and its live consumers, and numbered shards, which hold its jobs.
//
// # Invariants
//
//   - A job's record stays in its page from enqueue to its end. Its reference is in exactly one of: a lane (waiting),
//     a key's line (blocked), the scheduled set, a leased entry (running), or the dead set.
//   - A tenant's counts, and the shard's sums of them, change in the same script as the jobs that they count.
//   - While a job may run, the ready list holds a bell, or a consumer has just been woken by one.
//   - Only the call whose LREM removes an entry may settle its jobs.
//   - Every script names a key that never exists, so a migrating slot refuses it whole.
//   - Times come from Redis's clock. No key that holds a job expires.
package shard
