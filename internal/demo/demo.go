// Package demo shows a flood, fair shares and a recovery, with real consumer processes on throwaway servers.
//
// Every figure that it prints comes from its ledger of receipts and of the consumers' reports.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/internal/numeral"
	"github.com/fairshard/fairshard/internal/terminal"
)

const (
	queueName   = "demo"
	flooder     = "megacorp"
	consumers   = 3
	workersEach = 24
	jobTime     = 100 * time.Millisecond
	lease       = 2 * time.Second
	// timeLimit ends a run that is stuck. One that is only slow, on an overloaded machine, may finish.
	timeLimit = 5 * time.Minute
	tick      = 100 * time.Millisecond
)

var (
	smallTenants = []string{"bakery", "clinic", "florist", "garage"}
	tenants      = append([]string{flooder}, smallTenants...)
)

// show is one run of the demo.
type show struct {
	view   *terminal.Live
	start  time.Time
	ledger *ledger
	queue  *fairshard.Queue
	flood  int
	alive  []*process
}

// Run plays the demo on out, and leaves no process or file behind. It fails if a job is lost. consumerArgs are the
// arguments that make this program call [Consume] with the addresses that follow them.
func Run(ctx context.Context, out *os.File, consumerArgs []string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the demo did not finish in %v", timeLimit))
	defer cancel()
	s := &show{view: terminal.NewLive(out, 3*time.Second), ledger: newLedger()}
	defer s.view.Print("")

	servers, err := startServers(ctx, s.say)
	if err != nil {
		return err
	}
	defer servers.close()
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: servers.addrs})
	defer rdb.Close()
	if s.queue, err = fairshard.Open(ctx, rdb, queueName, fairshard.Options{Shards: servers.shards}); err != nil {
		return err
	}
	defer s.queue.Close()
	for i := range consumers {
		p, err := startProcess(consumerArgs, servers.addrs, func(e entry) { s.ledger.record(i, e) })
		if err != nil {
			return err
		}
		defer p.Kill() //nolint:errcheck // It has usually ended, and otherwise dies with this process.
		s.alive = append(s.alive, p)
	}
	s.say(fmt.Sprintf("One queue of %d shards; %d consumer processes of %d workers; jobs of about %v.\n",
		s.queue.Shards(), consumers, workersEach, jobTime))

	s.start, s.flood = time.Now(), servers.flood
	if err := s.play(ctx); err != nil {
		return err
	}
	return s.conclude()
}

func (s *show) play(ctx context.Context) error {
	s.announce("%s floods the queue with %s.", flooder, numeral.Counted(s.flood, "job"))
	if err := s.enqueue(ctx, s.flood, flooder); err != nil {
		return err
	}
	if err := s.awaitFlood(ctx, 0.1); err != nil {
		return err
	}
	s.announce("Small tenants arrive, behind %s. Watch their wait.", numeral.Counted(s.flood-s.ledger.started(flooder), "job"))
	acts, actsCtx := errgroup.WithContext(ctx)
	acts.Go(func() error { return s.trickle(actsCtx) })
	acts.Go(func() error {
		if err := s.crash(actsCtx); err != nil {
			return err
		}
		return s.awaitFlood(actsCtx, 1)
	})
	if err := acts.Wait(); err != nil {
		return err
	}
	err := s.await(ctx, func() (bool, error) {
		stats, err := s.queue.Stats(ctx)
		return stats.Waiting+stats.Running+stats.Scheduled == 0, err
	})
	if err != nil {
		return err
	}
	s.announce("The queue is empty.")
	for _, p := range s.alive {
		err = errors.Join(err, p.input.Close(), p.Wait())
	}
	return err
}

// trickle enqueues for the small tenants for as long as the flood has jobs waiting.
func (s *show) trickle(ctx context.Context) error {
	for i := 0; s.ledger.started(flooder) < s.flood; i++ {
		if err := s.enqueue(ctx, 1, smallTenants[i%len(smallTenants)]); err != nil {
			return err
		}
		time.Sleep(tick / 2)
	}
	return nil
}

// crash kills a consumer in the middle of its jobs, and waits for the others to take them over.
func (s *show) crash(ctx context.Context) error {
	if err := s.awaitFlood(ctx, 0.4); err != nil {
		return err
	}
	victim := s.alive[0]
	if err := victim.Kill(); err != nil {
		return err
	}
	killed, stranded := time.Now(), s.ledger.strand(0)
	s.alive = s.alive[1:]
	s.announce("Killed a consumer (kill -9 %d) in the middle of %s.", victim.pid, numeral.Counted(stranded, "job"))
	if err := s.await(ctx, func() (bool, error) { return s.ledger.recovered(), nil }); err != nil {
		return err
	}
	s.announce("Recovered: the other consumers took over all %d in %s (lease: %v).", stranded, terminal.Span(time.Since(killed)), lease)
	return nil
}

func (s *show) conclude() error {
	accepted, lost, repeated := s.ledger.balance()
	smallMedian, smallLongest := s.ledger.waits(smallTenants...)
	floodMedian, floodLongest := s.ledger.waits(flooder)
	s.say("\n" + s.ledger.table())
	s.say(fmt.Sprintf("The small tenants waited %s for a worker at the median, and %s at most.",
		terminal.Span(smallMedian), terminal.Span(smallLongest)))
	s.say(fmt.Sprintf("Only %s waited for its flood: %s at the median, and %s at most.",
		flooder, terminal.Span(floodMedian), terminal.Span(floodLongest)))
	s.say(fmt.Sprintf("Accepted: %s. Done: %s. Started again: %s.\n\nJobs lost: %s",
		numeral.Count(accepted), numeral.Count(accepted-lost), numeral.Count(repeated), numeral.Count(lost)))
	if lost > 0 {
		return errors.New("some accepted jobs were never done")
	}
	return nil
}

func (s *show) enqueue(ctx context.Context, n int, tenant string) error {
	jobs := make([]fairshard.Job, n)
	for i := range jobs {
		jobs[i] = fairshard.Job{Tenant: tenant, Payload: []byte(strings.Repeat("x", 100))}
	}
	receipts, err := s.queue.EnqueueBatch(ctx, jobs)
	if err != nil {
		return err
	}
	for _, receipt := range receipts {
		s.ledger.accept(tenant, receipt.ID)
	}
	return nil
}

// awaitFlood waits until a fraction of the flood has started.
func (s *show) awaitFlood(ctx context.Context, fraction float64) error {
	return s.await(ctx, func() (bool, error) { return float64(s.ledger.started(flooder)) >= fraction*float64(s.flood), nil })
}

// await keeps the view fresh until done.
func (s *show) await(ctx context.Context, done func() (bool, error)) error {
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		for _, p := range s.alive {
			if err := p.failure(); err != nil {
				return err
			}
		}
		s.view.Show("\n" + s.ledger.table() + "\n")
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}

func (s *show) say(line string) { s.view.Print(line + "\n") }

func (s *show) announce(format string, args ...any) {
	s.say(fmt.Sprintf("%5.1fs  ", time.Since(s.start).Seconds()) + fmt.Sprintf(format, args...))
}
