// Command import loads a customer's contacts from a CSV file of any size: a job for each row, progress as it goes,
// and a finishing job that writes the summary. If it is interrupted, run it again, and it carries on.
//
//	go run ./examples/import -redis localhost:6379 -customer acme -id spring-list contacts.csv
//
// The file has a heading line, then rows of email address and name. A service would run the consumer in processes of
// its own; here it runs beside the producer.
package main

import (
	"context"
	"encoding/csv"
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
	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/consumer"
)

const (
	rowsAtATime = 5000
	memory      = 24 * time.Hour // how long an import can be resumed, and its summary read
)

var (
	addrs    = flag.String("redis", "localhost:6379", "a server's address, or several of a cluster's, with commas")
	customer = flag.String("customer", "", "whose contacts they are")
	id       = flag.String("id", "", "a name for this import")
)

func main() {
	flag.Parse()
	if flag.NArg() != 1 || *customer == "" || *id == "" {
		log.Fatal("usage: import [-redis ADDRS] -customer NAME -id NAME FILE")
	}
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	file, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	defer file.Close()
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: strings.Split(*addrs, ",")})
	defer rdb.Close()
	q, err := fairshard.Open(ctx, rdb, "imports", fairshard.Options{})
	if err != nil {
		return err
	}
	defer q.Close()
	group, err := consumer.New(q, handlers(q, rdb).Handle, consumer.Options{})
	if err != nil {
		return err
	}

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return group.Run(ctx) })
	tasks.Go(func() error { return fanOut(ctx, q, file) })
	tasks.Go(func() error {
		defer stop()
		return follow(ctx, q)
	})
	return tasks.Wait()
}

// fanOut is safe to repeat: the batch opens once, and each row's ID keeps it from being added twice.
func fanOut(ctx context.Context, q *fairshard.Queue, file io.Reader) error {
	err := q.OpenBatch(ctx, *customer, *id, &fairshard.Job{Kind: summarize, ID: *id + "/summary", KeepResult: memory})
	if errors.Is(err, fairshard.ErrBatchClosed) {
		return nil // An earlier run added every row.
	}
	if err != nil {
		return err
	}
	rows := csv.NewReader(file)
	rows.FieldsPerRecord, rows.LazyQuotes = 2, true
	if _, err := rows.Read(); err != nil {
		return fmt.Errorf("read the heading: %w", err)
	}
	for {
		jobs, err := nextJobs(rows)
		if err != nil {
			return err
		}
		if len(jobs) == 0 {
			return q.SealBatch(ctx, *customer, *id)
		}
		if _, err := q.EnqueueBatch(ctx, jobs); err != nil {
			return err
		}
	}
}

func nextJobs(rows *csv.Reader) (jobs []fairshard.Job, _ error) {
	for len(jobs) < rowsAtATime {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		line, _ := rows.FieldPos(0)
		job, err := saveContact.Job(*customer, contact{Line: line, Email: row[0], Name: row[1]})
		if err != nil {
			return nil, err
		}
		job.Batch, job.ID, job.DedupeFor = *id, fmt.Sprintf("%s/%d", *id, line), memory
		job.Priority = fairshard.Low // The customer's other jobs go first.
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// follow prints the progress, and then the summary. Any process could: it needs only the customer and the ID.
func follow(ctx context.Context, q *fairshard.Queue) error {
	for finished := false; !finished; {
		time.Sleep(250 * time.Millisecond)
		progress, err := q.BatchProgress(ctx, *customer, *id)
		if err != nil && !errors.Is(err, fairshard.ErrNoBatch) {
			return err
		}
		fmt.Printf("%d of %d rows\n", progress.Total-progress.Pending, progress.Total)
		finished = progress.Finished
	}
	summary, err := q.Wait(ctx, fairshard.Selector{Tenant: *customer, CallerID: *id + "/summary"})
	if err != nil {
		return err
	}
	if summary.State != fairshard.Succeeded {
		return fmt.Errorf("the summary is %s: %s", summary.State, summary.Error)
	}
	fmt.Printf("%s\n", summary.Result)
	return nil
}
