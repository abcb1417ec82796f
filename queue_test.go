package fairshard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/tenant"
)

// frozen fails the test if, by its end, anything in Redis has changed.
func (c controlled) frozen() {
	before := c.server.Dump()
	c.t.Cleanup(func() {
		if after := c.server.Dump(); after != before {
			c.t.Errorf("Redis went from\n%s\nto\n%s", before, after)
		}
	})
}

func (c controlled) reopen(name string, options fairshard.Options) (*fairshard.Queue, error) {
	rdb := redis.NewClient(&redis.Options{Addr: c.server.Addr()})
	c.t.Cleanup(func() { rdb.Close() })
	q, err := fairshard.Open(c.t.Context(), rdb, name, options)
	if err == nil {
		c.t.Cleanup(func() { q.Close() })
	}
	return q, err
}

func TestOpenRefusesBadInputAndWritesNothing(t *testing.T) {
	c := openControlled(t)
	c.frozen()
	for name, words := range map[string]string{"": "empty", "a{b": "brace", "a}": "brace", "a\n": "control", strings.Repeat("x", 129): "limit of 128"} {
		_, err := c.reopen(name, fairshard.Options{})
		c.refused(err, words)
	}
	for words, options := range map[string]fairshard.Options{
		"brace": {Prefix: "{app}"}, "Shards is -1": {Shards: -1}, "Shards is 1025": {Shards: 1025},
		"MaxPayload is -1": {MaxPayload: -1}, "Timeout is negative": {Timeout: -1}, "Confirmation is -1": {Confirmation: -1},
	} {
		_, err := c.reopen("new", options)
		c.refused(err, words)
	}
	_, err := c.reopen("new", fairshard.Options{MustExist: true})
	wantError(t, err, fairshard.ErrNoQueue, `"new"`)
	_, err = c.reopen("email", fairshard.Options{Shards: 8})
	wantError(t, err, fairshard.ErrLayout, "4 shards, not 8")
	if q, err := c.reopen("email", fairshard.Options{}); err != nil || q.Shards() != 4 {
		t.Errorf("with no count: %v", err)
	}
}

func TestBadJobsAreRefusedAndWriteNothing(t *testing.T) {
	c, ctx := openControlled(t), t.Context()
	c.frozen()
	long, far := strings.Repeat("x", 1025), time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC)
	for words, job := range map[string]fairshard.Job{
		"raise MaxPayload": {Payload: make([]byte, 4<<20+1)}, "tenant name": {Tenant: long},
		"1025, 0, 0 and 0": {Kind: long}, "0, 1025, 0 and 0": {ID: long}, "0, 0, 1025 and 0": {Key: long},
		"Headers":  {Headers: map[string]string{"a": strings.Repeat(long, 32)}},
		"Priority": {Priority: 2}, "MaxAttempts": {MaxAttempts: -1}, "needs an ID": {DedupeFor: 1}, "needs a Tenant": {Batch: "b"},
		"an ID and a Key needs a Tenant": {ID: "i", Key: "k"},
		"Delay is":                       {Delay: -1}, "Timeout is": {Timeout: -1}, "KeepResult is": {KeepResult: -1},
		"both": {Delay: 1, RunAt: time.Now()}, "RunAt is": {RunAt: far}, "Deadline is": {Deadline: far},
	} {
		receipt, err := c.Enqueue(ctx, job)
		c.refused(err, words)
		c.refused(receipt.Err, words)
		_, err = c.EnqueueBatch(ctx, []fairshard.Job{job})
		c.refused(err, words)
		if errors.Is(err, fairshard.ErrTooLarge) != (job.Payload != nil) {
			t.Errorf("%v is wrongly, or not, an ErrTooLarge", err)
		}
	}
}

func TestBadBatchesAndSchedulesAreRefusedAndWriteNothing(t *testing.T) {
	c, ctx := openControlled(t), t.Context()
	c.frozen()
	c.refused(c.OpenBatch(ctx, "", "b", nil), "needs a Tenant")
	c.refused(c.OpenBatch(ctx, "acme", "", nil), "needs an ID")
	c.refused(c.SealBatch(ctx, "acme", strings.Repeat("x", 1025)), "1024")
	wantError(t, c.SealBatch(ctx, "acme", "b"), fairshard.ErrNoBatch, `"b"`)
	for words, finish := range map[string]fairshard.Job{
		"the batch's": {Tenant: "globex"}, "in a batch": {Batch: "b"}, "RunAt": {RunAt: time.Now()}, "Priority": {Priority: 9},
	} {
		c.refused(c.OpenBatch(ctx, "acme", "b", &finish), words)
	}
	for words, cron := range map[string]fairshard.Cron{
		"Name is 0":      {Spec: "@daily"},
		"schedule \"x\"": {Name: "c", Spec: "x"},
		"Mars":           {Name: "c", Spec: "@daily", Zone: "Mars"},
		"Delay":          {Name: "c", Spec: "@daily", Job: fairshard.Job{Delay: 1}},
		"needs a Tenant": {Name: "c", Spec: "@daily", Job: fairshard.Job{Key: "k"}},
		"Priority":       {Name: "c", Spec: "@daily", Job: fairshard.Job{Priority: 9}},
	} {
		c.refused(c.SetCron(ctx, cron), words)
	}
}

func TestEnqueueBatchGivesEachJobItsOwnReceipt(t *testing.T) {
	k := newKit(t)
	k.must(k.SetPolicy(t.Context(), "small", tenant.Policy{MaxBacklog: 1}))
	jobs := []fairshard.Job{
		{Tenant: "acme", ID: "a"}, {Tenant: "small"}, {Priority: 7}, {Tenant: "acme", ID: "a"}, {Tenant: "small"},
		{Tenant: "acme", Batch: "none"}, {Payload: make([]byte, 4<<20)},
	}
	receipts, err := k.EnqueueBatch(t.Context(), jobs)
	for i, want := range []error{nil, nil, fairshard.ErrInvalid, nil, fairshard.ErrBacklogFull, fairshard.ErrBatchClosed, nil} {
		switch got := receipts[i]; {
		case !errors.Is(got.Err, want) || got.Duplicate != (i == 3) || (got.ID == "") != (want != nil):
			t.Errorf("receipt %d is %+v, want error %v", i, got, want)
		case want != nil:
			wantError(t, err, want, "3 of 7 jobs failed")
		default:
			k.expect(fairshard.Selector{Tenant: jobs[i].Tenant, ID: got.ID}, fairshard.Waiting)
		}
	}
	if receipts[3].ID != receipts[0].ID || len(k.Jobs()) != 3 {
		t.Errorf("the duplicate is %s of %s, and %d jobs are stored", receipts[3].ID, receipts[0].ID, len(k.Jobs()))
	}
	if receipts, err = k.EnqueueBatch(t.Context(), nil); len(receipts) != 0 || err != nil {
		t.Errorf("an empty batch gave %v, %v", receipts, err)
	}
}

// everyCall makes each call that reaches Redis, and returns its error by name.
func everyCall(ctx context.Context, q *fairshard.Queue) map[string]error {
	errs, job := map[string]error{}, fairshard.Selector{Tenant: "acme", CallerID: "a"}
	_, errs["Enqueue"] = q.Enqueue(ctx, fairshard.Job{})
	_, errs["EnqueueBatch"] = q.EnqueueBatch(ctx, make([]fairshard.Job, 3))
	_, errs["Stats"] = q.Stats(ctx)
	_, errs["Lookup"] = q.Lookup(ctx, job)
	_, errs["Cancel"] = q.Cancel(ctx, job)
	_, errs["RunNow"] = q.RunNow(ctx, job)
	_, errs["Wait"] = q.Wait(ctx, job)
	_, errs["BatchProgress"] = q.BatchProgress(ctx, "acme", "b")
	errs["OpenBatch"], errs["SealBatch"] = q.OpenBatch(ctx, "acme", "b", nil), q.SealBatch(ctx, "acme", "b")
	errs["SetCron"], errs["DeleteCron"] = q.SetCron(ctx, fairshard.Cron{Name: "c", Spec: "@daily"}), q.DeleteCron(ctx, "", "c")
	errs["Crons"] = nil
	for _, err := range q.Crons(ctx, "acme") {
		errs["Crons"] = err
	}
	return errs
}

func TestCancelledContextWritesNothing(t *testing.T) {
	c := openControlled(t)
	c.frozen()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, err := range everyCall(ctx, c.Queue) {
		t.Run(name, func(t *testing.T) { wantError(t, err, context.Canceled, "") })
	}
	c.must(c.Close())
}

func TestClosedQueueRefusesEverything(t *testing.T) {
	c := openControlled(t)
	c.frozen()
	c.must(c.Close())
	c.must(c.Close())
	for name, err := range everyCall(t.Context(), c.Queue) {
		t.Run(name, func(t *testing.T) { wantError(t, err, fairshard.ErrClosed, "") })
	}
}

func TestCloseTellsEachEnqueueTheTruth(t *testing.T) {
	c := openControlled(t)
	var accepted, unknown atomic.Int64
	var producers sync.WaitGroup
	for i := range 8 {
		producers.Go(func() {
			for {
				_, err := c.Enqueue(t.Context(), fairshard.Job{Tenant: fmt.Sprint(i)})
				switch {
				case errors.Is(err, fairshard.ErrUnknown):
					unknown.Add(1)
				case err != nil:
					wantError(t, err, fairshard.ErrClosed, "")
					return
				case accepted.Add(1) == 20:
					producers.Go(func() { c.Close() })
				}
			}
		})
	}
	producers.Wait()
	q, err := c.reopen("email", fairshard.Options{})
	c.must(err)
	if stats, err := q.Stats(t.Context()); err != nil || stats.Waiting < accepted.Load() || stats.Waiting > accepted.Load()+unknown.Load() {
		t.Errorf("%d jobs are stored (%v), of %d accepted and %d unknown", stats.Waiting, err, accepted.Load(), unknown.Load())
	}
}
