// Package cluster talks to Redis for fairshard: it routes scripts to the
// primary that owns their keys, waits for replicas, blocks on lists, and
// follows failovers. It serves Redis Cluster, Sentinel and single servers.
//
// # Invariants
//
//   - Nothing is sent twice unless the caller asks for it with [Client.Retry].
//   - An error says whether the command may have run. Test for [ErrUnknown]
//     first: it can accompany the error that ended a series of tries.
//   - A call to a slow primary is given time. A call to a silent node that has
//     stopped being a primary is abandoned.
//   - A replica counts until the cluster marks it failed, so a primary that is
//     cut off cannot confirm a write alone.
//   - A Client that is not in use holds no connection and runs no goroutine.
//
// # Connections
//
// The caller's go-redis client supplies settings only: addresses, dialer, TLS,
// credentials, database, client name and OnConnect. Its pool, its retries and
// hooks added with AddHook are not involved. go-redis performs each handshake,
// and this package then speaks RESP2 on the socket, because it has to know
// whether a command was sent and to interrupt one that is waiting.
//
// # Live replicas
//
// In a cluster, every replica that is not marked failed is live, except one
// that is still waiting for its first copy of the data. Elsewhere, the replicas
// that the primary streams to are live, and one that it loses still counts for
// 10 s (35 s with Sentinel) after this Client last saw it. Counts are renewed
// about once a second while calls ask for confirmation.
//
// # Commands
//
// Besides those that scripts call, the package sends:
//
//	HELLO           on connecting; AUTH if the server lacks HELLO
//	SELECT          if the client has a database other than 0
//	CLIENT SETNAME  if the client has a name
//	EVALSHA, EVAL   to run scripts
//	HGET            to read large jobs
//	BLMOVE          to wait for work
//	WAIT            to confirm a write, if the primary has a live replica
//	CLUSTER SLOTS   to find primaries, in a cluster
//	CLUSTER NODES   to count replicas and see migrations, in a cluster; optional
//	INFO            to count replicas and check servers; optional
//	ROLE            to count replicas outside a cluster, if INFO is refused; optional
//
// Without CLUSTER NODES, replicas are those that CLUSTER SLOTS lists. Outside a
// cluster, a primary that refuses both INFO and ROLE is taken to have none.
package cluster
