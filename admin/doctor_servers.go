package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/shard"
)

const (
	allSlots = 16384
	// fullEnough is the part of maxmemory past which there is little room for a burst.
	fullEnough = 0.85
)

func (e *examination) checkServers(before, nodes []cluster.NodeReport) {
	e.looked("reachable", "replicas", "slots")
	served := 0
	for _, node := range nodes {
		served += node.Slots
		if node.Err != nil {
			e.find("reachable", Problem, node.Addr, fmt.Sprintf("The primary does not answer: %v.", node.Err),
				"Restart it, or promote a replica with CLUSTER FAILOVER. Its shards wait until then.")
			continue
		}
		if len(node.Replicas) == 0 {
			e.find("replicas", Warning, node.Addr, "The primary has no live replica, so it accepts jobs alone, and they are lost with its disk.",
				"Add a replica on another machine. To refuse jobs meanwhile, open queues with RequireReplica.")
		}
		e.checkMemory(&node)
		e.checkPersistence(&node)
		if i := slices.IndexFunc(before, func(old cluster.NodeReport) bool { return old.Addr == node.Addr }); i >= 0 {
			e.checkMigrations(&before[i], &node)
		}
	}
	if served < allSlots {
		e.find("slots", Problem, "", fmt.Sprintf("%d slots have no primary, so any shard in them is out of reach.", allSlots-served),
			"Bring back the node that had them, or assign them with redis-cli --cluster fix.")
	}
}

const allowInfo = "Allow INFO for this user, or check with your provider that "

func (e *examination) checkMemory(node *cluster.NodeReport) {
	const noEviction = "Set maxmemory-policy to noeviction, on its replicas too."
	if !node.MemoryKnown {
		e.find("eviction", Warning, node.Addr, "The server does not say whether it evicts keys.", allowInfo+"maxmemory-policy is noeviction.")
		return
	}
	e.looked("eviction", "memory")
	switch policy := node.EvictionPolicy; {
	case node.Evicts():
		e.find("eviction", Problem, node.Addr, fmt.Sprintf("With maxmemory-policy %s, it deletes jobs when it is full.", policy), noEviction)
	case strings.HasPrefix(policy, "allkeys"):
		e.find("eviction", Warning, node.Addr, fmt.Sprintf("With maxmemory-policy %s, it will delete jobs once maxmemory is set.", policy), noEviction)
	case node.MaxMemory > 0 && policy != "noeviction":
		e.find("eviction", Warning, node.Addr, fmt.Sprintf("With maxmemory-policy %s, it keeps jobs when it is full, but deletes results, dedupe windows and timed pauses.", policy), noEviction)
	}
	if used := float64(node.UsedMemory) / float64(node.MaxMemory); node.MaxMemory > 0 && used >= fullEnough {
		severity := Warning
		if used >= 1 {
			severity = Problem
		}
		e.find("memory", severity, node.Addr, fmt.Sprintf("It uses %.0f%% of its maxmemory of %d MiB. At 100%%, enqueues are refused.", 100*used, node.MaxMemory>>20),
			"Raise maxmemory, add consumers, delete dead letters, or give the largest tenants a MaxBacklog.")
	}
}

func (e *examination) checkPersistence(node *cluster.NodeReport) {
	e.looked("persistence")
	switch {
	case !node.PersistenceKnown:
		e.find("persistence", Warning, node.Addr, "The server does not say whether it persists its data.", allowInfo+"it keeps an append-only file.")
	case !node.PersistenceOK:
		e.find("persistence", Problem, node.Addr, "Its last write to disk failed, and it may refuse writes.", "Read its log, and free or mend its disk.")
	case !node.AOF:
		e.find("persistence", Warning, node.Addr, "It keeps no append-only file, so a restart loses every job since its last snapshot, and its replicas then copy that loss.",
			"Set appendonly yes, on its replicas too.")
	}
}

func (e *examination) checkMigrations(before, node *cluster.NodeReport) {
	if !node.MigrationsKnown {
		e.find("slots", Warning, node.Addr, "The server does not say which slots are migrating.", "Allow CLUSTER NODES for this user.")
		return
	}
	earlier := slices.Concat(before.Migrating, before.Importing)
	lasting := slices.DeleteFunc(slices.Concat(node.Migrating, node.Importing), func(slot int) bool { return !slices.Contains(earlier, slot) })
	if len(lasting) > 0 {
		e.find("slots", Problem, node.Addr, fmt.Sprintf("Slots %v have been half migrated for over %v. A shard in one of them is stopped until it is settled.", lasting, sampleGap),
			"If a reshard is running, wait for it. Otherwise finish it with redis-cli --cluster fix.")
	}
}

// checkAccess asks every primary, as each has users of its own.
func (a *Admin) checkAccess(ctx context.Context, e *examination, topology cluster.Topology, nodes []cluster.NodeReport, queues []string) {
	queue := "doctor"
	if len(queues) > 0 {
		queue = queues[0]
	}
	var moving []int
	for _, node := range nodes {
		moving = slices.Concat(moving, node.Migrating, node.Importing)
	}
	homes := shard.ProbePrefixes(topology, a.options.Prefix, queue, moving)
	remedy := fmt.Sprintf("Give the user ~%s:* and ", a.options.Prefix)
	for _, node := range nodes {
		if node.Err != nil || homes[node.Addr] == "" {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, a.options.ShardTimeout)
		denied, known, err := shard.Denied(ctx, a.client, homes[node.Addr])
		cancel()
		switch {
		case err != nil && strings.Contains(err.Error(), "NOPERM"):
			e.find("acl", Problem, node.Addr, fmt.Sprintf("This user may not run scripts on the queues' keys: %v.", err), remedy+"+eval +evalsha with ACL SETUSER.")
		case len(denied) > 0:
			e.find("acl", Problem, node.Addr, "This user may not run "+strings.Join(denied, ", ")+".",
				remedy+"+"+strings.ToLower(strings.Join(denied, " +"))+" with ACL SETUSER.")
		case known:
			e.looked("acl")
		case err != nil:
			e.find("acl", Warning, node.Addr, fmt.Sprintf("Permissions could not be checked: %v.", err), "Mend the other findings, and check again.")
		}
	}
}
