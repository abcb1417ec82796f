package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/consumer"
	"github.com/fairshard/fairshard/internal/numeral"
)

const (
	// benchBytes bounds the memory that a measurement takes on the user's Redis, at about benchOverhead a job more
	// than its payload.
	benchBytes    = 1 << 30
	benchOverhead = 200
	benchWorkers  = 256
	benchPickups  = 200
)

// measurement is one run of bench.
type measurement struct {
	Jobs          int           `json:"jobs"`
	Shards        int           `json:"shards"`
	BatchEnqueue  float64       `json:"batch_enqueue_rate"`
	Drain         float64       `json:"drain_rate"`
	SingleEnqueue float64       `json:"single_enqueue_rate"`
	PickupMedian  admin.Seconds `json:"pickup_p50"`
	PickupTail    admin.Seconds `json:"pickup_p99"`

	synthetic
	queue  *fairshard.Queue
	newJob func(rank int) fairshard.Job
}

func (a *app) benchVerb() *cobra.Command {
	var m measurement
	cmd := a.verb("bench", `Measure enqueue and drain on your Redis, in a throwaway queue

It loads the servers fully for some seconds, with the default guarantees, and then deletes the
queue. For a steady load on a queue that stays, see 'bench produce' and 'bench consume'.`,
		func(ctx context.Context, _ []string) (err error) {
			if m.newJob, err = m.jobs(); err != nil {
				return err
			}
			if most := benchBytes / (m.size + benchOverhead); m.Jobs < 1 || m.Jobs > most {
				return usagef("--jobs is %d; at this --size use 1 to %d, which is about 1 GiB of Redis's memory", m.Jobs, most)
			}
			adm, err := a.connect(ctx)
			if err != nil {
				return err
			}
			name := "bench-" + strings.ToLower(rand.Text()[:12])
			q, err := adm.Create(context.WithoutCancel(ctx), name, a.shards)
			if err != nil {
				return err
			}
			m.queue, m.Shards = q.Queue, q.Shards()
			a.remark("Measuring %s of %s for %s, in queue %s.",
				numeral.Counted(m.Jobs, "job"), numeral.Counted(m.size, "byte"), numeral.Counted(m.tenants, "tenant"), name)
			err = m.run(ctx, func(step string) { a.status.Show(line("%s...", step)) })
			a.status.Print("")
			if _, failure := adm.DeleteQueue(context.WithoutCancel(ctx), name, admin.Run{}); failure != nil {
				a.remark("The queue is left behind; remove it with 'fairshard delete queue %s'.", name)
				err = errors.Join(err, failure)
			}
			if err != nil {
				return err
			}
			return report(a, &m, m.describe())
		})
	cmd.Flags().IntVar(&m.Jobs, "jobs", 200_000, "`number` of jobs to enqueue and drain")
	m.register(cmd.Flags(), 60)
	a.shardsFlag(cmd.Flags())
	cmd.AddCommand(a.produceVerb(), a.consumeVerb())
	return cmd
}

func (m *measurement) describe() string {
	rate := func(r float64) string { return numeral.Count(int64(r)) + " jobs/s" }
	f := newFacts()
	f.add("idle enqueue to handler", fmt.Sprintf("%s at the median, %s at p99", span(m.PickupMedian), span(m.PickupTail)))
	f.add("batch enqueue", rate(m.BatchEnqueue))
	f.add("drain, no-op handler", rate(m.Drain))
	f.add(fmt.Sprintf("single enqueue, %d callers", benchWorkers), rate(m.SingleEnqueue))
	return f.String()
}

func (m *measurement) run(ctx context.Context, step func(string)) (err error) {
	step("Timing an idle pickup")
	if err = m.timePickups(ctx); err != nil {
		return err
	}
	step("Enqueuing in batches")
	if m.BatchEnqueue, err = m.timeEnqueue(ctx, m.Jobs, 4, min(10_000, 16<<20/(m.size+1))); err != nil {
		return err
	}
	step("Draining")
	if m.Drain, err = m.timeDrain(ctx); err != nil {
		return err
	}
	step("Enqueuing singly")
	m.SingleEnqueue, err = m.timeEnqueue(ctx, m.Jobs/4+1, benchWorkers, 1)
	return err
}

// timeEnqueue returns the rate at which some callers store n jobs, a batch at a time.
func (m *measurement) timeEnqueue(ctx context.Context, n, callers, batch int) (float64, error) {
	jobs := make([]fairshard.Job, min(m.tenants, n))
	for i := range jobs {
		jobs[i] = m.newJob(i + 1)
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range callers {
		group.Go(func() (err error) {
			chunk := make([]fairshard.Job, 0, batch)
			for err == nil {
				end := int(next.Add(int64(batch)))
				for i := end - batch; i < min(end, n); i++ {
					chunk = append(chunk, jobs[i%len(jobs)])
				}
				switch len(chunk) {
				case 0:
					return nil
				case 1:
					_, err = m.queue.Enqueue(ctx, chunk[0])
				default:
					_, err = m.queue.EnqueueBatch(ctx, chunk)
				}
				chunk = chunk[:0]
			}
			return err
		})
	}
	err := group.Wait()
	return float64(n) / time.Since(start).Seconds(), err
}

// whileConsuming calls do beside a group that calls handled for each job, and returns once the group has stopped.
func (m *measurement) whileConsuming(ctx context.Context, handled func(), do func() error) error {
	group, err := consumer.New(m.queue, func(context.Context, *consumer.Job) error {
		handled()
		return nil
	}, consumer.Options{Concurrency: benchWorkers})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var running errgroup.Group
	running.Go(func() error { return group.Run(ctx) })
	err = do()
	stop()
	return errors.Join(err, running.Wait())
}

// timeDrain returns the rate from the group's start until the last job is acknowledged.
func (m *measurement) timeDrain(ctx context.Context) (rate float64, err error) {
	var handled atomic.Int64
	start := time.Now()
	err = m.whileConsuming(ctx, func() { handled.Add(1) }, func() error {
		for checked := start; ; {
			if err := sleep(ctx, time.Millisecond); err != nil {
				return err
			}
			// Asking now and then also ends the wait if Redis has gone.
			if handled.Load() < int64(m.Jobs) && time.Since(checked) < time.Second {
				continue
			}
			stats, err := m.queue.Stats(ctx)
			if checked = time.Now(); err != nil || stats == (fairshard.Stats{}) {
				rate = float64(m.Jobs) / checked.Sub(start).Seconds()
				return err
			}
		}
	})
	return rate, err
}

func (m *measurement) timePickups(ctx context.Context) error {
	const warmUp, patience = 20, 30 * time.Second
	started := make(chan time.Time, 2*(warmUp+benchPickups))
	return m.whileConsuming(ctx, func() { started <- time.Now() }, func() error {
		var waits []time.Duration
		for i := range warmUp + benchPickups {
			time.Sleep(2 * time.Millisecond)
			job := m.newJob(i%m.tenants + 1)
			sent := time.Now()
			if _, err := m.queue.Enqueue(ctx, job); err != nil {
				return err
			}
			select {
			case at := <-started:
				waits = append(waits, at.Sub(sent))
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(patience):
				return fmt.Errorf("a job did not start within %v; see 'fairshard doctor'", patience)
			}
		}
		waits = slices.Sorted(slices.Values(waits[warmUp:]))
		m.PickupMedian, m.PickupTail = admin.Seconds(waits[benchPickups/2].Seconds()), admin.Seconds(waits[benchPickups*99/100-1].Seconds())
		return nil
	})
}
