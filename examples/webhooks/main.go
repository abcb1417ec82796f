// Command webhooks delivers customers' webhooks: in order for each endpoint, within each customer's plan, and without
// letting one customer's broken endpoints hold up another's.
//
// It reads events from standard input, and delivers them until it is interrupted. Run as many as you like.
//
//	echo '{"customer":"acme","id":"evt-1","url":"https://example.com/hook","body":{"paid":true}}' |
//		go run ./examples/webhooks -redis localhost:6379 -pro acme
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/tenant"
)

var (
	addrs        = flag.String("redis", "localhost:6379", "a server's address, or several of a cluster's, with commas")
	pro          = flag.String("pro", "", "the customers on the pro plan, with commas")
	timeout      = flag.Duration("timeout", 10*time.Second, "how long an endpoint has to answer")
	allowPrivate = flag.Bool("allow-private", false, "deliver to loopback and private addresses too")
)

type event struct {
	Customer string          `json:"customer"`
	ID       string          `json:"id"`
	URL      string          `json:"url"`
	Body     json.RawMessage `json:"body"`
}

const delivery fairshard.Kind[event] = "deliver"

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: strings.Split(*addrs, ",")})
	defer rdb.Close()
	q, err := fairshard.Open(ctx, rdb, "webhooks", fairshard.Options{})
	if err != nil {
		return err
	}
	defer q.Close()
	if err := setPlans(ctx, q); err != nil {
		return err
	}

	mux := consumer.Mux{}
	consumer.Register(mux, delivery, newSender(*allowPrivate).deliver)
	group, err := consumer.New(q, mux.Handle, consumer.Options{Concurrency: 32, Observe: report})
	if err != nil {
		return err
	}
	go func() {
		if err := publish(ctx, q, os.Stdin); err != nil {
			log.Printf("stopped reading events: %v", err)
		}
	}()
	return group.Run(ctx)
}

// setPlans gives every customer the default plan, whose name is "", unless it has paid for more.
func setPlans(ctx context.Context, q *fairshard.Queue) error {
	if err := errors.Join(
		q.SetPlan(ctx, "", tenant.Policy{Weight: 1, MaxConcurrency: 2, Rate: 20, MaxBacklog: 10_000}),
		q.SetPlan(ctx, "pro", tenant.Policy{Weight: 5, MaxConcurrency: 16, Rate: 500, MaxBacklog: 1_000_000}),
	); err != nil {
		return err
	}
	policies := map[string]tenant.Policy{}
	for customer := range strings.SplitSeq(*pro, ",") {
		if customer != "" {
			policies[customer] = tenant.Policy{Plan: "pro"}
		}
	}
	return q.SetPolicies(ctx, policies)
}

func publish(ctx context.Context, q *fairshard.Queue, events io.Reader) error {
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return err
		}
		job, err := delivery.Job(e.Customer, e)
		if err != nil {
			return err
		}
		job.Key = e.URL                               // An endpoint gets its events one at a time, in order.
		job.ID, job.DedupeFor = e.ID, 24*time.Hour    // An event that is published twice is delivered once.
		job.Timeout = *timeout                        // An endpoint that hangs gives its worker back.
		job.Deadline = time.Now().Add(72 * time.Hour) // One that throttles for ever does not keep its events for ever.
		if _, err := q.Enqueue(ctx, job); err != nil {
			log.Printf("event %q: %v", e.ID, err)
		}
	}
	return nil
}

func report(attempt consumer.Event) {
	fmt.Printf("%q %q attempt %d: %s\n", attempt.Job.Tenant, attempt.Job.CallerID, attempt.Job.Attempt, attempt.Outcome)
}
