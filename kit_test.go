package fairshard_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/fairshardtest"
)

// kit is a test queue of four shards, whose helpers fail the test on an error.
type kit struct {
	*fairshardtest.Queue
	t *testing.T
}

func newKit(t *testing.T) kit {
	t.Helper()
	t.Parallel()
	return kit{fairshardtest.New(t, fairshardtest.Options{Queue: fairshard.Options{Shards: 4}}), t}
}

func (k kit) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k kit) add(job fairshard.Job) fairshard.Selector {
	k.t.Helper()
	receipt, err := k.Enqueue(k.t.Context(), job)
	k.must(err)
	if receipt.Duplicate {
		k.t.Fatalf("job %q is a duplicate", job.ID)
	}
	return fairshard.Selector{Tenant: job.Tenant, ID: receipt.ID}
}

func (k kit) expect(job fairshard.Selector, want fairshard.State) fairshard.JobInfo {
	k.t.Helper()
	info, err := k.Lookup(k.t.Context(), job)
	k.must(err)
	if info.State != want {
		k.t.Fatalf("job %v is %s, want %s", job, info.State, want)
	}
	return info
}

func (k kit) expectGone(job fairshard.Selector) {
	k.t.Helper()
	_, err := k.Lookup(k.t.Context(), job)
	wantError(k.t, err, fairshard.ErrNoJob, "")
}

// serve runs a consumer in the background until the test ends.
func (k kit) serve(handler consumer.Handler) {
	k.t.Helper()
	group, err := consumer.New(k.Queue.Queue, handler, consumer.Options{Logger: slog.New(slog.DiscardHandler)})
	k.must(err)
	stopped := make(chan error)
	go func() { stopped <- group.Run(k.t.Context()) }()
	k.t.Cleanup(func() { k.must(<-stopped) })
}

// byKind ends a job as its kind's first word says.
func byKind(_ context.Context, job *consumer.Job) error {
	switch verb, _, _ := strings.Cut(job.Kind, " "); {
	case verb == "drop":
		return consumer.Drop(errors.New("not wanted"))
	case verb == "bury":
		return consumer.DeadLetter(errors.New("hopeless"))
	case verb == "fail", verb == "flake" && job.Attempt == 1:
		return errors.New("broken")
	}
	return job.SetResult(job.Payload)
}

func wantKinds(t *testing.T, events []consumer.Event, want ...string) {
	t.Helper()
	var got []string
	for _, event := range events {
		got = append(got, event.Job.Kind)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("ran %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || errors.Is(err, fairshard.ErrUnknown) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q saying %q", err, target, words)
	}
}
