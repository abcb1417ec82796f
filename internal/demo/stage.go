package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alicebob/miniredis/v2"

	"github.com/fairshard/fairshard/internal/localredis"
)

// servers is the Redis that the demo runs on.
type servers struct {
	addrs []string
	close func()
	// shards and flood are what these servers can get through in good time.
	shards, flood int
}

func startServers(ctx context.Context, say func(string)) (servers, error) {
	path, err := localredis.Find()
	if err != nil {
		say("Neither redis-server nor valkey-server is on PATH, so this runs on an embedded\n" +
			"miniredis: the same scripts, but one slow server instead of a cluster.")
		mini, err := miniredis.Run()
		if err != nil {
			return servers{}, fmt.Errorf("start miniredis: %w", err)
		}
		return servers{addrs: []string{mini.Addr()}, close: mini.Close, shards: 2, flood: 6_000}, nil
	}
	say("Starting a real Redis Cluster of three primaries, with " + filepath.Base(path) + ".")
	cluster, err := localredis.StartCluster(ctx, localredis.Options{})
	if err != nil {
		return servers{}, fmt.Errorf("start a cluster with %s: %w", path, err)
	}
	return servers{addrs: cluster.Addrs(), close: func() { cluster.Close() }, flood: 10_000}, nil
}

// process is a consumer. Once it has ended, all its reports are in the ledger.
type process struct {
	*localredis.Child
	pid   int
	input io.Closer
	log   bytes.Buffer
}

func startProcess(args, addrs []string, record func(entry)) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{}
	cmd := exec.Command(self, slices.Concat(args, addrs)...)
	cmd.Stdout, cmd.Stderr = &reports{record: record}, &p.log
	if p.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.Child, err = localredis.StartChild(cmd); err != nil {
		return nil, fmt.Errorf("start a consumer: %w", err)
	}
	p.pid = cmd.Process.Pid
	return p, nil
}

// failure returns an error if the process has ended.
func (p *process) failure() error {
	select {
	case <-p.Done():
		return errors.Join(fmt.Errorf("a consumer stopped by itself: %s", strings.TrimSpace(p.log.String())), p.Wait())
	default:
		return nil
	}
}

// reports decodes a consumer's output, a line at a time.
type reports struct {
	record  func(entry)
	pending []byte
}

func (r *reports) Write(p []byte) (int, error) {
	r.pending = append(r.pending, p...)
	for {
		line, rest, whole := bytes.Cut(r.pending, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return 0, err
		}
		r.record(e)
		r.pending = rest
	}
}
