package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fairshard/fairshard/integration/harness"
	command "github.com/fairshard/fairshard/internal/cli"
)

const (
	password = "s3cret-pass"
	// hostile is a name with markup, escape sequences, a line break and a change of direction.
	hostile = "<b>{x}\x1b[2J\u009b1m\r\n\u202e"
)

func TestMain(m *testing.M) {
	// Scripts mostly wait, so more can run at once than there are cores. The flag still overrides this.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"fairshard": func() { os.Exit(command.Main()) }})
}

// TestScripts gives each script a key prefix of its own on one cluster, and these addresses:
//
//	$NODE      a node of that cluster
//	$SINGLE    a single server
//	$EVICTING  a single server that evicts keys
//	$SECURE    a node of a cluster that needs TLS, with the certificate and key in $PEM
//	$DOWN      a server that has been killed
func TestScripts(t *testing.T) {
	cluster := harness.New(t, harness.Options{Config: []string{"user app on >" + password + " ~* &* +@all"}})
	evicting := harness.New(t, harness.Options{Topology: harness.Single, Config: []string{"maxmemory 64mb", "maxmemory-policy allkeys-lru"}})
	secure := harness.New(t, harness.Options{TLS: true})
	single := harness.New(t, harness.Options{Topology: harness.Single})
	down := harness.New(t, harness.Options{Topology: harness.Single})
	harness.Must(t, down.Nodes()[0].Kill())
	certificate, err := secure.Nodes()[0].Client.ConfigGet(t.Context(), "tls-cert-file").Result()
	harness.Must(t, err)

	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars,
				"FAIRSHARD_REDIS=redis://app:"+password+"@"+cluster.Addrs()[0],
				"FAIRSHARD_PREFIX="+env.WorkDir[strings.LastIndex(env.WorkDir, "script-"):],
				"NODE="+cluster.Addrs()[0], "SINGLE="+single.Addrs()[0], "EVICTING="+evicting.Addrs()[0], "DOWN="+down.Addrs()[0],
				"SECURE="+secure.Addrs()[0], "PEM="+certificate["tls-cert-file"],
				"PASSWORD="+password, "HOSTILE="+hostile, "TZ=UTC", "GORACE=atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"run": run, "until": until, "keep": keep, "http": request,
			"nokeys": func(ts *testscript.TestScript, _ bool, _ []string) { noKeys(ts, cluster) },
		},
	})
}

// run [-STATUS] ARGS runs the command, and checks its exit status and that all its output is harmless text.
func run(ts *testscript.TestScript, _ bool, args []string) {
	want := 0
	if n, err := strconv.Atoi(args[0]); err == nil {
		want, args = -n, args[1:]
	}
	status, err := 0, ts.Exec("fairshard", args...)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	output := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	switch {
	case status != want:
		ts.Fatalf("the exit status is %d; want %d", status, want)
	case strings.Contains(output, password):
		ts.Fatalf("the password was printed")
	case strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }):
		ts.Fatalf("a control character was printed: %q", output)
	}
}

// until PATTERN PROGRAM ARGS runs a program again and again, until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	ts.Check(harness.Await(context.Background(), func() error {
		if err := ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return nil
		} else if time.Sleep(100 * time.Millisecond); err != nil {
			return err
		}
		return fmt.Errorf("no match for %s", pattern)
	}))
}

// keep NAME PATTERN sets a variable to the pattern's first group in the latest output.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// request METHOD URL [BODY] prints the reply's status and body. It sends $TOKEN, if that is set.
func request(ts *testscript.TestScript, _ bool, args []string) {
	req, err := http.NewRequest(args[0], args[1], strings.NewReader(strings.Join(args[2:], " ")))
	ts.Check(err)
	req.Header.Set("Content-Type", "application/json")
	if token := ts.Getenv("TOKEN"); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(req)
	ts.Check(err)
	defer reply.Body.Close()
	fmt.Fprintln(ts.Stdout(), reply.Status)
	_, err = io.Copy(ts.Stdout(), reply.Body)
	ts.Check(err)
}

// noKeys checks that the cluster has no key with the script's prefix.
func noKeys(ts *testscript.TestScript, cluster *harness.Servers) {
	ts.Check(cluster.Each(func(n *harness.Node) error {
		keys, err := n.Client.Keys(context.Background(), ts.Getenv("FAIRSHARD_PREFIX")+":*").Result()
		if len(keys) > 0 {
			return fmt.Errorf("keys are left: %q", keys)
		}
		return err
	}))
}
