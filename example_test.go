package fairshard_test

import (
	"context"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

// exampleQueue opens a queue on a server in this process, whose clock stands at noon on 1 June 2030.
func exampleQueue() (q *fairshard.Queue, closeAll func()) {
	server, err := miniredis.Run()
	check(err)
	server.SetTime(time.Date(2030, time.June, 1, 12, 0, 0, 0, time.UTC))
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	q, err = fairshard.Open(context.Background(), rdb, "email", fairshard.Options{Shards: 2})
	check(err)
	return q, func() {
		q.Close()
		rdb.Close()
		server.Close()
	}
}

// work runs the queue's jobs until there are none. A service calls Run instead.
func work(q *fairshard.Queue, handler consumer.Handler) {
	group, err := consumer.New(q, handler, consumer.Options{})
	check(err)
	check(group.RunUntilIdle(context.Background()))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleQueue_Enqueue() {
	q, closeAll := exampleQueue()
	defer closeAll()

	for range 2 {
		receipt, err := q.Enqueue(context.Background(), fairshard.Job{Tenant: "acme", ID: "welcome-ada", Payload: []byte("Hello")})
		check(err)
		fmt.Println("duplicate:", receipt.Duplicate)
	}
	work(q, func(_ context.Context, job *consumer.Job) error {
		fmt.Printf("%s: %s\n", job.Tenant, job.Payload)
		return nil
	})
	// Output:
	// duplicate: false
	// duplicate: true
	// acme: Hello
}

func ExampleKind() {
	q, closeAll := exampleQueue()
	defer closeAll()

	type Email struct{ To string }
	const SendEmail fairshard.Kind[Email] = "send-email"

	job, err := SendEmail.Job("acme", Email{To: "ada@example.com"})
	check(err)
	_, err = q.Enqueue(context.Background(), job)
	check(err)

	mux := consumer.Mux{}
	consumer.Register(mux, SendEmail, func(_ context.Context, _ *consumer.Job, email Email) error {
		fmt.Println("sending to", email.To)
		return nil
	})
	work(q, mux.Handle)
	// Output: sending to ada@example.com
}

func ExampleQueue_Cancel() {
	ctx := context.Background()
	q, closeAll := exampleQueue()
	defer closeAll()

	_, err := q.Enqueue(ctx, fairshard.Job{Tenant: "acme", ID: "reminder-7", Delay: 24 * time.Hour})
	check(err)
	was, err := q.Cancel(ctx, fairshard.Selector{Tenant: "acme", CallerID: "reminder-7"})
	check(err)
	fmt.Println("it was", was)
	// Output: it was scheduled
}

func ExampleQueue_Wait() {
	ctx := context.Background()
	q, closeAll := exampleQueue()
	defer closeAll()

	receipt, err := q.Enqueue(ctx, fairshard.Job{Tenant: "acme", KeepResult: time.Hour})
	check(err)
	work(q, func(_ context.Context, job *consumer.Job) error { return job.SetResult([]byte("report.pdf")) })

	info, err := q.Wait(ctx, fairshard.Selector{Tenant: "acme", ID: receipt.ID})
	check(err)
	fmt.Printf("%s: %s\n", info.State, info.Result)
	// Output: succeeded: report.pdf
}

func ExampleQueue_OpenBatch() {
	ctx := context.Background()
	q, closeAll := exampleQueue()
	defer closeAll()

	check(q.OpenBatch(ctx, "acme", "newsletter-6", &fairshard.Job{Kind: "report"}))
	for range 3 {
		_, err := q.Enqueue(ctx, fairshard.Job{Tenant: "acme", Batch: "newsletter-6", Kind: "send"})
		check(err)
	}
	check(q.SealBatch(ctx, "acme", "newsletter-6"))

	work(q, consumer.Mux{
		"send": func(context.Context, *consumer.Job) error { return nil },
		"report": func(ctx context.Context, job *consumer.Job) error {
			id := job.Headers[fairshard.HeaderBatch]
			progress, err := q.BatchProgress(ctx, job.Tenant, id)
			fmt.Printf("%s: %d of %d sent\n", id, progress.Succeeded, progress.Total)
			return err
		},
	}.Handle)
	// Output: newsletter-6: 3 of 3 sent
}

func ExampleQueue_SetCron() {
	ctx := context.Background()
	q, closeAll := exampleQueue()
	defer closeAll()

	check(q.SetCron(ctx, fairshard.Cron{
		Name: "digest", Spec: "0 9 * * MON", Zone: "Europe/Paris",
		Job: fairshard.Job{Tenant: "acme", Kind: "send-digest"},
	}))
	for cron, err := range q.Crons(ctx, "acme") {
		check(err)
		fmt.Println(cron.Name, "is next at", cron.Next.UTC())
	}
	// Output: digest is next at 2030-06-03 07:00:00 +0000 UTC
}
