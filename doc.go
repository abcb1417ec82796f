// Package fairshard is a job queue for many tenants, sharded over Redis Cluster. This package opens a queue, puts
// jobs in it and controls its tenants; package consumer runs the jobs.
//
// # Promises
//
//   - A job whose enqueue succeeded runs at least once, or stays as a dead letter.
//   - Busy tenants share worker time by weight, across all shards and consumers.
//   - A tenant's jobs are claimed in order within a priority, and its limits hold across all consumers.
//   - Tenants need no registration, and idle ones leave nothing behind.
//
// An error that matches [ErrUnknown] means that the write may have happened. Any other means that it did not.
package fairshard
