// Package features tests keys, lookup, batches, cron and the bridge on a real cluster, with several consumers, lost
// replies and a failover.
package features
