// Package admin inspects and repairs queues: how the load is spread, which tenant is heaviest, why a job is not
// running, and listing, redriving, deleting and exporting jobs by one [Filter]. The command, the dashboard and the
// metrics are thin over it.
//
// # Invariants
//
//   - Every call to Redis has a timeout, whatever the context says. Long work is many short calls, and ends with its
//     context.
//   - No call reads more than a few thousand jobs or tenants, or a few MiB, so no node is held up for long.
//   - A summary leaves out a shard that does not answer, and names it. A repair fails instead.
//   - Only [Admin.Create] creates a queue.
//   - A repair changes each job atomically, but is not atomic as a whole. After an error it is safe to repeat.
package admin
