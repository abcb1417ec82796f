package faults

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fairshard/fairshard/integration/harness"
)

// documentedACL returns the words of the ACL SETUSER command in the manual, from the user's name on.
func documentedACL(t *testing.T) []string {
	t.Helper()
	page, err := os.ReadFile("../../docs/guarantees.md")
	harness.Must(t, err)
	command := regexp.MustCompile("ACL SETUSER ([^`]+)```").FindSubmatch(page)
	if command == nil {
		t.Fatal("docs/guarantees.md has no ACL SETUSER command")
	}
	return strings.Fields(strings.NewReplacer(`\`, "", "'", "").Replace(string(command[1])))
}

// asDocumentedUser starts servers, and has the rig's queue connect as the manual's user with some further rules.
func asDocumentedUser(t *testing.T, opts harness.Options, rules ...string) *rig {
	acl := documentedACL(t)
	opts.Config = []string{"user " + strings.Join(append(acl, rules...), " ")}
	r := newRig(t, opts)
	r.must(r.q.Close())
	r.must(r.servers.Flush(r.ctx))

	client := r.servers.ClientOptions()
	client.Username = acl[0]
	client.Password = acl[slices.IndexFunc(acl, func(rule string) bool { return rule[0] == '>' })][1:]
	r.q = r.open(harness.Connect(t, client))
	return r
}

func TestTLSAndTheDocumentedACL(t *testing.T) {
	t.Parallel()
	for _, topology := range []harness.Topology{harness.Cluster, harness.Sentinel} {
		t.Run(topology.String(), func(t *testing.T) {
			r := asDocumentedUser(t, harness.Options{Topology: topology, Replicas: 1, TLS: true})
			r.consume(r.q, worker{})
			w := r.startWorkload(r.q)
			w.awaitProgress()
			w.finish(exact)

			// No connection fell back on the default user, and nothing was denied.
			r.must(r.servers.Each(func(n *harness.Node) error {
				for line := range strings.Lines(n.Client.ClientList(r.ctx).Val()) {
					if strings.Contains(line, "user=default") && (strings.Contains(line, "cmd=eval") || strings.Contains(line, "cmd=blmove")) {
						t.Errorf("a connection lacks the client's credentials: %s", line)
					}
				}
				denials, err := n.Client.ACLLog(r.ctx, 100).Result()
				for _, denial := range denials {
					t.Errorf("denied: %s %s", denial.Reason, denial.Object)
				}
				return err
			}))
		})
	}
}

func TestBlockedInfoAndConfigDoNotStopTheQueue(t *testing.T) {
	t.Parallel()
	for _, topology := range []harness.Topology{harness.Cluster, harness.Single} {
		t.Run(topology.String(), func(t *testing.T) {
			r := asDocumentedUser(t, harness.Options{Topology: topology, Replicas: 1}, "-info", "-config")
			r.consume(r.q, worker{})
			n, job := r.job(task{Tenant: r.tenants[0]})
			if receipt, err := r.send(r.q, n, job); err != nil || receipt.Unreplicated {
				t.Errorf("got %+v, %v; want a job that the replica confirmed", receipt, err)
			}
			r.expectUnnoticed()
		})
	}
}

// A run reaches only some of the scripts' branches, so this reads them all.
func TestDocumentedACLAllowsEveryScriptCommand(t *testing.T) {
	r := asDocumentedUser(t, harness.Options{Topology: harness.Single})
	user := documentedACL(t)[0]
	commands, err := r.rdb.Command(r.ctx).Result()
	r.must(err)

	scripts, call := os.DirFS("../../shard/lua"), regexp.MustCompile(`(?:call|call_each|misfit)\('([A-Z]+)'`)
	calls := 0
	r.must(fs.WalkDir(scripts, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		source, err := fs.ReadFile(scripts, path)
		for _, match := range call.FindAllSubmatch(source, -1) {
			calls++
			name := strings.ToLower(string(match[1]))
			arity := max(commands[name].Arity, -commands[name].Arity)
			args := append([]any{name}, slices.Repeat([]any{shardKey(0, "meta")}, int(arity-1))...)
			if verdict, err := r.rdb.ACLDryRun(r.ctx, user, args...).Result(); verdict != "OK" {
				t.Errorf("%s calls %s, which the ACL in docs/guarantees.md must allow: %s, %v", path, name, verdict, err)
			}
		}
		return err
	}))
	if calls == 0 {
		t.Error("found no calls in the scripts")
	}
}
