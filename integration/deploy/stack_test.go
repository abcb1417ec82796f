//go:build deploy

package deploy

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var nodes = []string{"redis-1", "redis-2", "redis-3", "redis-4", "redis-5", "redis-6"}

// stack is the Compose stack, in a copy of the checkout and under a project name of its own.
type stack struct {
	shell
	project        string
	tool           []string
	address, token string
	// ledger has the lines "accepted ID" and "done ID" that the containers have printed.
	ledger map[string]bool
}

func newStack(t *testing.T) *stack {
	t.Helper()
	dir := t.TempDir()
	s := &stack{shell: shell{t: t, dir: root}, project: "fairshard-test-" + strings.ToLower(rand.Text()[:8]), ledger: map[string]bool{}}
	s.run("tar", "-cf", dir+"/copy.tar", "--exclude=./.git", "--exclude=./bin", "--exclude=./integration", "--exclude=.env", ".")
	s.run("mkdir", dir+"/copy")
	s.run("tar", "-xf", dir+"/copy.tar", "-C", dir+"/copy")
	tool := "docker-compose"
	if _, err := s.try("docker", "compose", "version"); err == nil {
		tool = "docker compose"
	}
	tool = cmp.Or(os.Getenv("COMPOSE"), tool)
	s.dir, s.tool = dir+"/copy/deploy", strings.Fields(tool)
	s.env = []string{"COMPOSE=" + tool, "COMPOSE_PROJECT_NAME=" + s.project, "COMPOSE_HTTP_TIMEOUT=300", "DASHBOARD_PORT=0"}
	t.Log("Compose ", s.compose("version", "--short"))
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.try(slices.Concat(s.tool, []string{"logs", "--no-color", "--tail", "40"})...)
			t.Log(logs)
		}
		s.compose("down", "--volumes", "--rmi", "local", "--timeout", "1")
	})
	return s
}

func (s *stack) compose(args ...string) string {
	s.t.Helper()
	return s.run(slices.Concat(s.tool, args)...)
}

func (s *stack) up(args ...string) {
	s.t.Helper()
	s.run(append([]string{"./up"}, args...)...)
	s.address = s.compose("port", "dashboard", "8080")
	s.token = string(regexp.MustCompile(`FAIRSHARD_TOKEN=(\w+)`).FindSubmatch(read(s.t, s.dir+"/.env"))[1])
}

// containers returns a service's, running or not.
func (s *stack) containers(service string) []string {
	s.t.Helper()
	return strings.Fields(s.run("docker", "ps", "--all", "--quiet",
		"--filter", "label=com.docker.compose.project="+s.project, "--filter", "label=com.docker.compose.service="+service))
}

func (s *stack) inspect(service, format string) string {
	s.t.Helper()
	return s.run("docker", "inspect", "--format", format, s.containers(service)[0])
}

func (s *stack) redis(node string, args ...string) string {
	s.t.Helper()
	return s.run(append([]string{"docker", "exec", s.containers(node)[0], "redis-cli"}, args...)...)
}

// metric adds up the dashboard's series that match a pattern. It fails unless every shard answered.
func (s *stack) metric(pattern string) (sum float64, err error) {
	text, err := call(http.MethodGet, "http://"+s.address+"/metrics", s.token, "")
	if err != nil {
		return 0, err
	}
	found := regexp.MustCompile(`(?m)^fairshard_`+pattern+`\S* (\S+)$`).FindAllStringSubmatch(text, -1)
	if found == nil || !strings.Contains(text, "\nfairshard_up 1\n") {
		return 0, fmt.Errorf("the metrics are incomplete, with %d series of %s", len(found), pattern)
	}
	for _, match := range found {
		value, err := strconv.ParseFloat(match[1], 64)
		if sum += value; err != nil {
			return 0, err
		}
	}
	return sum, nil
}

func (s *stack) awaitMetric(what, pattern string, good func(float64) bool) (value float64) {
	s.t.Helper()
	await(s.t, what, func() (err error) {
		if value, err = s.metric(pattern); err == nil && !good(value) {
			err = fmt.Errorf("%s is %v", pattern, value)
		}
		return err
	})
	return value
}

func above(floor float64) func(float64) bool  { return func(v float64) bool { return v > floor } }
func exactly(want float64) func(float64) bool { return func(v float64) bool { return v == want } }

// awaitPairs waits for three primaries that each have a replica, and returns them.
func (s *stack) awaitPairs() (primaries []string) {
	s.t.Helper()
	await(s.t, "three primaries with a replica each", func() error {
		primaries = nil
		for _, node := range nodes {
			info := s.redis(node, "info")
			if !strings.Contains(info, "aof_enabled:1") || !strings.Contains(info, "maxmemory_policy:noeviction") {
				return errors.New(node + " could lose jobs")
			}
			if strings.Contains(info, "role:master") && strings.Contains(info, "state=online") {
				primaries = append(primaries, node)
			}
		}
		if len(primaries) != 3 {
			return fmt.Errorf("only %v have one", primaries)
		}
		return nil
	})
	return primaries
}

func (s *stack) addresses() map[string]netip.Addr {
	s.t.Helper()
	all := map[string]netip.Addr{}
	for _, node := range nodes {
		all[node] = netip.MustParseAddr(s.inspect(node, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"))
	}
	return all
}

func (s *stack) readLedgers() {
	s.t.Helper()
	for _, id := range append(s.containers("load"), s.containers("consumer")...) {
		for line := range strings.SplitSeq(s.run("docker", "logs", id), "\n") {
			s.ledger[line] = true
		}
	}
}

func TestTheStackLosesNothing(t *testing.T) {
	s := newStack(t)
	// More work than four consumers can do, so that each has jobs in hand and a backlog builds.
	s.env = append(s.env, "LOAD_RATE=100", "JOB_TIME=2s")
	s.up()
	primaries := s.awaitPairs()
	s.awaitMetric("two consumers", `consumers\{`, exactly(2))
	if user := s.inspect("consumer", "{{.Config.User}}"); user != "65532:65532" {
		t.Errorf("consumers run as %q", user)
	}
	t.Log("image bytes: ", s.run("docker", "image", "inspect", "--format", "{{.Size}}", s.inspect("consumer", "{{.Image}}")))
	if _, err := call(http.MethodGet, "http://"+s.address+"/api/v1/queues", "", ""); err == nil || !strings.HasPrefix(s.address, "127.0.0.1:") {
		t.Errorf("the dashboard at %s must be on loopback, and ask for its token", s.address)
	}

	s.compose("exec", "-T", "dashboard", "fairshard", "stats", "demo", "--json")

	s.up("--no-recreate", "--scale", "consumer=4")
	s.awaitMetric("four busy consumers", `fleet_busy_workers\{`, above(3*32+16))

	s.run("docker", "kill", s.containers("consumer")[0])
	s.awaitMetric("the killed consumer's jobs to be recovered", `recovered_jobs_total\{`, above(0))
	s.awaitMetric("three consumers", `consumers\{`, exactly(3))

	before := s.addresses()
	s.run("docker", "kill", s.containers(primaries[0])[0])
	stored := s.awaitMetric("the failover", `stored_jobs_total\{`, above(0))
	s.awaitMetric("more enqueues", `stored_jobs_total\{`, above(stored+500))

	s.compose("stop", "load", "consumer")
	if status := s.inspect("load", "{{.State.ExitCode}}"); status != "0" {
		t.Errorf("the load generator stopped with status %s", status)
	}
	s.readLedgers()
	backlog := s.awaitMetric("a backlog to keep", `jobs\{.*state="waiting"`, above(0))

	// Docker deals addresses in order of starting, so each node now gets one that was another's.
	s.compose("down")
	s.compose(append([]string{"up", "--no-start"}, nodes...)...)
	order := slices.SortedFunc(maps.Keys(before), func(a, b string) int { return before[b].Compare(before[a]) })
	for _, node := range order {
		s.run("docker", "start", s.containers(node)[0])
	}
	s.env = append(s.env, "JOB_TIME=1ms")
	s.up("--no-recreate", "--scale", "load=0")
	if after := s.addresses(); maps.Equal(before, after) {
		t.Errorf("the nodes kept their addresses, so this proves less than it should: %v", after)
	}
	s.awaitPairs()
	s.awaitMetric("the backlog to drain", `jobs\{`, exactly(0))
	s.readLedgers()

	var accepted int
	var lost []string
	for line := range s.ledger {
		if id, ok := strings.CutPrefix(line, "accepted "); ok {
			if accepted++; !s.ledger["done "+id] {
				lost = append(lost, id)
			}
		}
	}
	t.Logf("%d jobs were accepted, and %v waited through the restart", accepted, backlog)
	if accepted < 500 || len(lost) > 0 {
		t.Errorf("of %d accepted jobs, %d were never done: %.200s", accepted, len(lost), strings.Join(lost, " "))
	}
}
