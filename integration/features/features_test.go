package features

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/bridge"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/integration/harness"
)

var quiet = slog.New(slog.DiscardHandler)

// lossy returns a client that loses the reply to every nth script that ran.
func lossy(t *testing.T, servers *harness.Servers, n int64) redis.UniversalClient {
	t.Helper()
	var scripts atomic.Int64
	proxy := &harness.Proxy{Judge: func(e harness.Exchange) harness.Verdict {
		if strings.HasPrefix(strings.ToUpper(e.Command[0]), "EVAL") && e.Reply[0] != '-' && scripts.Add(1)%n == 0 {
			return harness.Cut
		}
		return harness.Pass
	}}
	t.Cleanup(proxy.Close)
	options := servers.ClientOptions()
	options.Dialer = proxy.Dial
	return harness.Connect(t, options)
}

func open(t testing.TB, rdb redis.UniversalClient, name string) *fairshard.Queue {
	t.Helper()
	q, err := fairshard.Open(t.Context(), rdb, name, fairshard.Options{Shards: 4})
	harness.Must(t, err)
	t.Cleanup(func() { q.Close() })
	return q
}

// background runs do until the test ends.
func background(t *testing.T, do func(context.Context) error) {
	t.Helper()
	stopped := make(chan error)
	go func() { stopped <- do(t.Context()) }()
	t.Cleanup(func() { harness.Must(t, <-stopped) })
}

func serve(t *testing.T, q *fairshard.Queue, handler consumer.Handler) {
	t.Helper()
	group, err := consumer.New(q, handler, consumer.Options{Concurrency: 8, Logger: quiet})
	harness.Must(t, err)
	background(t, group.Run)
}

// journal keeps lists of what handlers saw.
type journal struct {
	mu    sync.Mutex
	lists map[string][]string
}

func (j *journal) add(list, entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.lists == nil {
		j.lists = map[string][]string{}
	}
	j.lists[list] = append(j.lists[list], entry)
}

// await returns a list once it has the given length.
func (j *journal) await(t *testing.T, list string, length int) (entries []string) {
	t.Helper()
	harness.Eventually(t, harness.Patience, func() error {
		j.mu.Lock()
		defer j.mu.Unlock()
		if entries = slices.Clone(j.lists[list]); len(entries) < length {
			return fmt.Errorf("%s has %d entries, want %d", list, len(entries), length)
		}
		return nil
	})
	return entries
}

func awaitEmpty(t *testing.T, q *fairshard.Queue) {
	t.Helper()
	harness.Eventually(t, harness.Patience, func() error {
		if stats, err := q.Stats(t.Context()); err != nil || stats != (fairshard.Stats{}) {
			return errors.Join(fmt.Errorf("the queue has %+v", stats), err)
		}
		return nil
	})
}

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func TestThroughLostReplies(t *testing.T) {
	t.Parallel()
	servers := harness.New(t, harness.Options{})
	for name, test := range map[string]func(*testing.T, *harness.Servers){
		"keyed jobs of a batch run in order, then one finishing job": keyedBatch,
		"cancel and run now report the state that they found":        steering,
		"bridges move a list in order":                               bridging,
	} {
		t.Run(name, func(t *testing.T) { test(t, servers) })
	}
}

func keyedBatch(t *testing.T, servers *harness.Servers) {
	const keys, each = 20, 25
	q, ctx := open(t, lossy(t, servers, 2), "batch"), t.Context()
	var seen journal
	for range 3 {
		worker := open(t, lossy(t, servers, 40), "batch")
		serve(t, worker, func(ctx context.Context, job *consumer.Job) error {
			if id, finishing := job.Headers[fairshard.HeaderBatch]; finishing {
				progress, err := worker.BatchProgress(ctx, job.Tenant, id)
				seen.add("finished", fmt.Sprint(progress.Succeeded, err))
			} else if job.Attempt == 1 && job.Payload[0] == '7' {
				return consumer.Retry(10*time.Millisecond, errors.New("once"))
			}
			seen.add(job.Key, string(job.Payload))
			return nil
		})
	}
	harness.Must(t, q.OpenBatch(ctx, "acme", "b", &fairshard.Job{}))
	for _, payload := range numbers(each) {
		var jobs []fairshard.Job
		for _, key := range numbers(keys) {
			jobs = append(jobs, fairshard.Job{Tenant: "acme", Batch: "b", Key: key, Payload: []byte(payload)})
		}
		_, err := q.EnqueueBatch(ctx, jobs)
		harness.Must(t, err)
	}
	harness.Must(t, q.SealBatch(ctx, "acme", "b"))
	seen.await(t, "finished", 1)
	harness.Must(t, q.SealBatch(ctx, "acme", "b"))
	awaitEmpty(t, q)

	if got := seen.await(t, "finished", 1); !slices.Equal(got, []string{fmt.Sprint(keys*each, nil)}) {
		t.Errorf("finishing jobs saw %q", got)
	}
	for _, key := range numbers(keys) {
		if got := seen.await(t, key, each); !slices.Equal(got, numbers(each)) {
			t.Errorf("key %s ran %q", key, got)
		}
	}
}

func steering(t *testing.T, servers *harness.Servers) {
	q, ctx := open(t, lossy(t, servers, 2), "steer"), t.Context()
	serve(t, open(t, servers.Client(t), "steer"), func(_ context.Context, job *consumer.Job) error { return job.SetResult(job.Payload) })
	for i, id := range numbers(8) {
		_, err := q.Enqueue(ctx, fairshard.Job{ID: id, Payload: []byte(id), Delay: time.Hour, KeepResult: time.Hour})
		harness.Must(t, err)
		job, act, want := fairshard.Selector{CallerID: id}, q.Cancel, "cancelled "
		if i%2 == 0 {
			act, want = q.RunNow, "succeeded "+id
		}
		if was, err := act(ctx, job); was != fairshard.Scheduled || err != nil {
			t.Fatalf("job %s was %q, %v", id, was, err)
		}
		if info, err := q.Wait(ctx, job); fmt.Sprintf("%s %s", info.State, info.Result) != want || err != nil {
			t.Errorf("job %s ended as %+v, %v", id, info, err)
		}
	}
}

func bridging(t *testing.T, servers *harness.Servers) {
	const entries = 3500
	rdb := servers.Client(t)
	q := open(t, rdb, "bridged")
	var seen journal
	serve(t, q, func(_ context.Context, job *consumer.Job) error {
		seen.add(job.Key, string(job.Payload))
		return nil
	})
	for _, list := range []string{"old", "odd}name"} {
		harness.Must(t, rdb.LPush(t.Context(), list, numbers(entries)).Err())
		for range 2 {
			source := lossy(t, servers, 3)
			background(t, func(ctx context.Context) error {
				return bridge.Run(ctx, source, list, q, bridge.Options{Lease: time.Minute, Logger: quiet, Convert: func(entry []byte) (fairshard.Job, error) {
					n, err := strconv.Atoi(string(entry))
					return fairshard.Job{Tenant: list, Key: fmt.Sprint(list, n%50), Payload: strconv.AppendInt(nil, int64(n/50), 10)}, err
				}})
			})
		}
		for _, key := range numbers(50) {
			if got := seen.await(t, list+key, entries/50); !slices.Equal(got, numbers(entries/50)) {
				t.Errorf("key %s of %s ran %q", key, list, got)
			}
		}
	}
}

func TestCronMakesOneJobATickThroughLostRepliesAndAFailover(t *testing.T) {
	t.Parallel()
	servers, ctx := harness.New(t, harness.Options{Replicas: 1}), t.Context()
	q := open(t, servers.Client(t), "cron")
	var seen journal
	for range 3 {
		worker := open(t, lossy(t, servers, 7), "cron")
		harness.Must(t, worker.SetCron(ctx, fairshard.Cron{Name: "c", Spec: "* * * * * *", Zone: "Asia/Kolkata", Job: fairshard.Job{Tenant: "acme"}}))
		serve(t, worker, func(_ context.Context, job *consumer.Job) error {
			seen.add("ticks", job.Headers[fairshard.HeaderTick]+" "+job.ID)
			return nil
		})
	}
	seen.await(t, "ticks", 3)

	home, err := q.Locate(ctx, "acme")
	harness.Must(t, err)
	primary, err := servers.PrimaryOf(ctx, home.Keys.Ready)
	harness.Must(t, err)
	replicas, err := servers.ReplicasOf(ctx, primary)
	harness.Must(t, err)
	harness.Must(t, replicas[0].FailOver(ctx))
	seen.await(t, "ticks", len(seen.await(t, "ticks", 0))+4)

	harness.Must(t, q.DeleteCron(ctx, "acme", "c"))
	awaitEmpty(t, q)
	// One job may run twice. Two jobs for one tick would differ in their IDs.
	ticks := slices.Compact(slices.Sorted(slices.Values(seen.await(t, "ticks", 0))))
	first, err := time.Parse(time.RFC3339, strings.Fields(ticks[0])[0])
	harness.Must(t, err)
	for i, tick := range ticks {
		if !strings.HasPrefix(tick, first.Add(time.Duration(i)*time.Second).Format(time.RFC3339)) {
			t.Fatalf("tick %d is out of step in %q", i, ticks)
		}
	}
}
