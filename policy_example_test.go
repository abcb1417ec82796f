package fairshard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/tenant"
)

// inMemoryQueue stands for fairshard.Open on your own Redis.
func inMemoryQueue(ctx context.Context) (q *fairshard.Queue, closeAll func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	if q, err = fairshard.Open(ctx, rdb, "email", fairshard.Options{Shards: 16}); err != nil {
		log.Fatal(err)
	}
	return q, func() {
		q.Close()
		rdb.Close()
		server.Close()
	}
}

func ExampleQueue_SetPolicy() {
	ctx := context.Background()
	q, closeAll := inMemoryQueue(ctx)
	defer closeAll()

	if err := q.SetPolicy(ctx, "acme", tenant.Policy{Weight: 3, MaxConcurrency: 10, Rate: 50, Burst: 5, MaxBacklog: 2}); err != nil {
		panic(err)
	}
	for range 3 {
		if _, err := q.Enqueue(ctx, fairshard.Job{Tenant: "acme"}); errors.Is(err, fairshard.ErrBacklogFull) {
			fmt.Println(err)
		}
	}
	// Output: enqueue for "acme": backlog is at its limit of 2; wait, or raise MaxBacklog
}

func ExampleQueue_SetPolicy_spread() {
	ctx := context.Background()
	q, closeAll := inMemoryQueue(ctx)
	defer closeAll()

	fmt.Println(q.SetPolicy(ctx, "giant", tenant.Policy{Spread: true, MaxConcurrency: 10}))
	fmt.Println(q.SetPolicy(ctx, "giant", tenant.Policy{Spread: true, MaxConcurrency: 160}))
	// Output:
	// set policy of "giant": spread tenant "giant": invalid input: MaxConcurrency 10 is too small to slice over 16 shards; raise it to 16, or use a tenant without Spread
	// <nil>
}

func ExampleQueue_SetPlan() {
	ctx := context.Background()
	q, closeAll := inMemoryQueue(ctx)
	defer closeAll()

	err := errors.Join(
		q.SetPlan(ctx, fairshard.DefaultPlan, tenant.Policy{MaxConcurrency: 2, Rate: 5}),
		q.SetPlan(ctx, "pro", tenant.Policy{Weight: 4, MaxConcurrency: 20}),
		q.SetPolicies(ctx, map[string]tenant.Policy{
			"acme":   {Plan: "pro"},
			"globex": {Plan: "pro", Rate: tenant.Unlimited},
		}),
	)
	if err != nil {
		panic(err)
	}
	for _, name := range []string{"newcomer", "acme", "globex"} {
		controls, err := q.Controls(ctx, name)
		if err != nil {
			panic(err)
		}
		p := controls.Effective
		fmt.Printf("%s: weight %d, concurrency %d, rate %g\n", name, p.Weight, p.MaxConcurrency, p.Rate)
	}
	// Output:
	// newcomer: weight 1, concurrency 2, rate 5
	// acme: weight 4, concurrency 20, rate 5
	// globex: weight 4, concurrency 20, rate -1
}

func ExampleQueue_Policies() {
	ctx := context.Background()
	q, closeAll := inMemoryQueue(ctx)
	defer closeAll()

	if err := q.SetPolicy(ctx, "acme", tenant.Policy{Weight: 3}); err != nil {
		panic(err)
	}
	for each, err := range q.Policies(ctx) {
		if err != nil {
			panic(err)
		}
		fmt.Println(each.Tenant, each.Weight)
	}
	// Output: acme 3
}

func ExampleQueue_PauseTenant() {
	ctx := context.Background()
	q, closeAll := inMemoryQueue(ctx)
	defer closeAll()
	group, err := consumer.New(q, func(_ context.Context, job *consumer.Job) error {
		fmt.Println("ran a job of", job.Tenant)
		return nil
	}, consumer.Options{})
	if err != nil {
		panic(err)
	}

	_, err = q.EnqueueBatch(ctx, []fairshard.Job{{Tenant: "acme"}, {Tenant: "globex"}})
	if err := errors.Join(err, q.PauseTenant(ctx, "acme", time.Now().Add(time.Hour)), group.RunUntilIdle(ctx)); err != nil {
		panic(err)
	}
	fmt.Println("resuming")
	if err := errors.Join(q.ResumeTenant(ctx, "acme"), group.RunUntilIdle(ctx)); err != nil {
		panic(err)
	}
	// Output:
	// ran a job of globex
	// resuming
	// ran a job of acme
}
