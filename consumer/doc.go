// Package consumer runs a queue's jobs. A [Group] shares one pool of workers fairly between the tenants of one or
// more queues. Any number of groups, in any processes, may serve a queue; they need no coordinator.
//
// # How it works
//
// Each shard has a link: a goroutine that makes one exchange at a time, settling finished jobs and claiming more,
// and another that waits in BLMOVE while the shard is idle. The engine decides, under one lock, which link is offered
// the free workers. Claimed jobs come in runs: one slow job, or a millisecond's worth of one tenant's quick ones.
//
// # Invariants
//
//   - A claimed job is settled exactly once: by its worker, or by a recall, an abandonment or a stop. Settlements
//     are sent until Redis has answered them, or the group has stopped.
//   - No handler starts after its lease may have run out, and its context ends when that happens.
//   - Runs start in the order claimed. Unstarted jobs go back together, so their order holds.
//   - A shard that fails or falls silent holds up no other.
//   - The engine's lock is taken before a run's, and never held across a handler or a call to Redis.
package consumer
