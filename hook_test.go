package fairshard_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

func TestHooksAddHeadersAndLeaveTheCallersJobsAlone(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer rdb.Close()
	if _, err := fairshard.Open(t.Context(), rdb, "email", fairshard.Options{Hooks: []fairshard.EnqueueHook{nil}}); !errors.Is(err, fairshard.ErrInvalid) {
		t.Errorf("a nil hook gave %v", err)
	}
	var seen []fairshard.Receipt
	q, err := fairshard.Open(t.Context(), rdb, "email", fairshard.Options{Shards: 1, Hooks: []fairshard.EnqueueHook{
		func(_ context.Context, queue string, _ []fairshard.Job) (map[string]string, func([]fairshard.Receipt)) {
			return map[string]string{"a": queue}, nil
		},
		func(context.Context, string, []fairshard.Job) (map[string]string, func([]fairshard.Receipt)) {
			return map[string]string{"b": "hook"}, func(receipts []fairshard.Receipt) { seen = append(seen, receipts...) }
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer q.Close()

	own := map[string]string{"b": "own"}
	jobs := []fairshard.Job{{Headers: own}, {}, {Priority: 9}}
	receipts, _ := q.EnqueueBatch(t.Context(), jobs)
	for _, job := range jobs {
		receipt, _ := q.Enqueue(t.Context(), job)
		receipts = append(receipts, receipt)
	}
	if !slices.Equal(seen, receipts) {
		t.Errorf("the hook saw %v, and the caller %v", seen, receipts)
	}
	if len(own) != 1 || len(jobs[0].Headers) != 1 || jobs[1].Headers != nil {
		t.Errorf("the caller's jobs were changed: %v", jobs)
	}

	var got []map[string]string
	group, err := consumer.New(q, func(_ context.Context, job *consumer.Job) error {
		got = append(got, maps.Clone(job.Headers))
		return nil
	}, consumer.Options{Concurrency: 1})
	if err != nil {
		t.Fatal(err)
	}
	if err := group.RunUntilIdle(t.Context()); err != nil {
		t.Fatal(err)
	}
	kept, added := map[string]string{"a": "email", "b": "own"}, map[string]string{"a": "email", "b": "hook"}
	if want := []map[string]string{kept, added, kept, added}; !slices.EqualFunc(got, want, maps.Equal) {
		t.Errorf("handlers got %v, want %v", got, want)
	}
}
