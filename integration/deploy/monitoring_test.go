//go:build deploy

package deploy

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairshard/fairshard/integration/harness"
	"github.com/fairshard/fairshard/internal/localredis"
)

var selectors = regexp.MustCompile(`fairshard_[a-z_]+(\{[^}]*\})?`)

type rule struct{ Alert, Expr string }

func alertRules(t *testing.T) (rules []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	harness.Must(t, yaml.Unmarshal(read(t, root+"/deploy/prometheus/alerts.yml"), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	return rules
}

func TestEachAlertIsTestedAndInTheRunbook(t *testing.T) {
	sh := shell{t: t, dir: root + "/deploy/prometheus"}
	sh.run("promtool", "check", "config", "--syntax-only", "prometheus.yml")
	sh.run("promtool", "check", "rules", "alerts.yml")
	sh.run("promtool", "test", "rules", "alerts_test.yml")
	tests, runbook := read(t, sh.dir+"/alerts_test.yml"), read(t, root+"/docs/runbook.md")
	for _, rule := range alertRules(t) {
		if !bytes.Contains(tests, []byte("alertname: "+rule.Alert+"\n")) || !bytes.Contains(runbook, []byte("# "+rule.Alert+"\n")) {
			t.Errorf("%s needs a test in which it fires, and a heading in the runbook", rule.Alert)
		}
	}
}

// grafanaQueries returns the dashboard's queries, with its variables filled in.
func grafanaQueries(t *testing.T, queue string) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	filled := strings.NewReplacer("$namespace", ".*", "$queue", queue, "$__rate_interval", "1m").
		Replace(string(read(t, root+"/deploy/grafana/fairshard.json")))
	harness.Must(t, json.Unmarshal([]byte(filled), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	for _, variable := range dashboard.Templating.List {
		queries = append(queries, selectors.FindAllString(variable.Query, -1)...)
	}
	return queries
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// background runs a program until the test ends.
func (s shell) background(args ...string) {
	s.t.Helper()
	var log bytes.Buffer
	cmd := s.command(s.t.Context(), args...)
	cmd.Stderr = &log
	child, err := localredis.StartChild(cmd)
	harness.Must(s.t, err)
	s.t.Cleanup(func() {
		if <-child.Done(); s.t.Failed() {
			s.t.Logf("%s:\n%s", args, &log)
		}
	})
}

// pod runs a container's arguments here, on a free port of loopback, and returns that once its probes pass.
func (s shell) pod(program string, c *core.Container, secret map[string]string) string {
	s.t.Helper()
	for _, variable := range c.Env {
		s.env = append(slices.Clip(s.env), variable.Name+"="+secret[variable.ValueFrom.SecretKeyRef.Key])
	}
	address := freeAddress(s.t)
	s.background(slices.Concat([]string{program}, c.Args, []string{"--listen=" + address})...)
	for _, probe := range probes(c) {
		await(s.t, c.Name+" "+probe.HTTPGet.Path, func() error {
			_, err := call(http.MethodGet, "http://"+address+probe.HTTPGet.Path, "", "")
			return err
		})
	}
	return address
}

type prometheus string

func (s shell) prometheus(namespace, token string, targets ...string) prometheus {
	s.t.Helper()
	dir, address := s.t.TempDir(), freeAddress(s.t)
	config := fmt.Appendf(nil, `scrape_configs: [{job_name: fairshard, scrape_interval: 2s, authorization: {credentials: %s},
  static_configs: [{targets: ["%s"], labels: {namespace: %s}}]}]`, token, strings.Join(targets, `", "`), namespace)
	harness.Must(s.t, os.WriteFile(dir+"/prometheus.yml", config, 0o600))
	s.background("prometheus", "--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address)
	return prometheus(address)
}

// query returns the labels of each series that an expression gives.
func (p prometheus) query(expression string) (series []struct{ Metric map[string]string }, err error) {
	body, err := call(http.MethodGet, "http://"+string(p)+"/api/v1/query?query="+url.QueryEscape(expression), "", "")
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct{ Result json.RawMessage }
	}
	if err := json.Unmarshal([]byte(body), &reply); err != nil {
		return nil, err
	}
	err = json.Unmarshal(reply.Data.Result, &series)
	return series, err
}

// The pods run here with the manifests' arguments, and a real Prometheus scrapes them. That tests labels as well as
// names, and the probes and flags along the way.
func TestEveryQueryFindsWhatThePodsExport(t *testing.T) {
	m, sh := render(t), shell{t: t, dir: root}
	program := filepath.Join(t.TempDir(), "fairshard")
	sh.run("go", "build", "-o", program, "./cmd/fairshard")
	servers := harness.New(t, harness.Options{Topology: harness.Single})
	secret := map[string]string{"redis-url": "redis://" + servers.Addrs()[0], "token": rand.Text(), "read-token": rand.Text()}

	queue := container(&m.consumer).Args[2]
	consumer, dashboard := sh.pod(program, container(&m.consumer), secret), sh.pod(program, container(&m.dashboard), secret)
	// The delayed job keeps a tenant among the top ones.
	for _, job := range []string{`{"tenant":"acme"}`, `{"tenant":"acme","delay":"1h"}`} {
		_, err := call(http.MethodPost, "http://"+dashboard+"/api/v1/queues/"+queue+"/jobs", secret["token"], job)
		harness.Must(t, err)
	}
	server := sh.prometheus(m.consumer.Namespace, secret["read-token"], consumer, dashboard)

	queries := grafanaQueries(t, queue)
	for _, rule := range alertRules(t) {
		queries = append(queries, selectors.FindAllString(rule.Expr, -1)...)
	}
	for _, trigger := range m.scaler.Spec.Triggers {
		queries = append(queries, "count("+trigger.Metadata.Query+") == 1") // KEDA takes exactly one value.
	}
	await(t, fmt.Sprint("an answer to each of ", len(queries), " queries"), func() error {
		for _, query := range queries {
			if series, err := server.query(query); err != nil {
				return err
			} else if len(series) == 0 {
				return fmt.Errorf("nothing matches %s", query)
			}
		}
		return nil
	})

	exported, err := server.query(`{__name__=~"fairshard_.*", __name__!~".*_(bucket|sum)"}`)
	harness.Must(t, err)
	manual := read(t, root+"/docs/telemetry.md")
	for _, series := range exported {
		if name := strings.TrimSuffix(series.Metric["__name__"], "_count"); !bytes.Contains(manual, []byte("`"+name+"`")) {
			t.Fatalf("docs/telemetry.md does not list %s", name)
		}
	}
}
