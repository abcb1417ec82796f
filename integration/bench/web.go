package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/fairshard/fairshard"
	"github.com/fairshard/fairshard/admin"
	"github.com/fairshard/fairshard/admin/web"
	"github.com/fairshard/fairshard/consumer"
)

const (
	webToken = "0123456789abcdef-bench"
	// webCallers is how many connections each enqueue one job at a time.
	webCallers = 64
)

func init() {
	register("web/batch", `The batch enqueue of core/throughput, beside the same jobs posted over loopback HTTP with a token:
		10,000 a request from 4 connections, as JSON arrays and as JSON Lines, and all in one stream. The requests'
		bodies are written beforehand. Medians of interleaved rounds.`, webBatches)
	register("web/memory", `One request streams 200,000 jobs, and another 2M. Memory is the growth of the live heap at its
		peak, client and server together.`, webMemory)
	register("web/single", `64 connections each post one job at a time, beside 64 goroutines that call Enqueue. The client
		shares the server's process and cores. Medians of interleaved rounds.`, webSingles)
	register("web/pages", `A queue holds 2M jobs of 100,000 tenants: 100,000 are dead with 40 errors, 200,000 scheduled, 64
		running and the rest waiting. Each page is fetched in turn, five times over; the figure is the median.`, webPages)
}

// site is the HTTP API and the dashboard, for one queue.
type site struct {
	t          *trial
	client     *http.Client
	root, name string
}

func (t *trial) serve(q *fairshard.Queue) *site {
	a, err := admin.New(t.client(), admin.Options{})
	t.check(err)
	t.cleanup(func() { a.Close() })
	handler, err := web.New(a, web.Options{Token: webToken, Logger: slog.New(slog.DiscardHandler)})
	t.check(err)
	server := httptest.NewServer(handler)
	t.cleanup(server.Close)
	s := &site{t, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: webCallers}}, server.URL, q.Name()}
	t.check(s.post("/jobs/batch", http.NoBody)) // Opens the queue.
	return s
}

func (s *site) do(method, path string, body io.Reader) error {
	request, err := http.NewRequestWithContext(s.t.ctx, method, s.root+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+webToken)
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body) // Whatever came will do for a message.
		return fmt.Errorf("%s: %s: %.2000s", path, response.Status, text)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (s *site) post(path string, body io.Reader) error {
	return s.do(http.MethodPost, "/api/v1/queues/"+s.name+path, body)
}

// jsonJobs gives o a JSON payload of the usual size, and returns a batch of its jobs in JSON.
func jsonJobs(o *ours) []string {
	o.payload = fmt.Appendf(nil, `{"event":"invoice.paid","amount":1999,"ref":"%x"}`, o.t.payload(payloadBytes)[:26])
	jobs := make([]string, batchJobs)
	for i := range jobs {
		jobs[i] = fmt.Sprintf(`{"tenant":%q,"payload":%s}`, o.job(i).Tenant, o.payload)
	}
	return jobs
}

// stream posts so many copies of a batch in one request.
func (s *site) stream(jobs []string, copies int) {
	lines, parts := strings.Join(jobs, "\n")+"\n", make([]io.Reader, copies)
	for i := range parts {
		parts[i] = strings.NewReader(lines)
	}
	s.t.check(s.post("/jobs/batch", io.MultiReader(parts...)))
}

func (o *ours) mustHold(n int) {
	if stored := o.unfinished(); stored != int64(n) {
		o.t.check(fmt.Errorf("%d jobs are stored, not %d", stored, n))
	}
}

func webBatches(t *trial) {
	const library, arrays, lines, stream = 0, 1, 2, 3
	names := [...]string{library: "library", arrays: "HTTP arrays", lines: "HTTP JSON Lines", stream: "one HTTP stream"}
	var rounds [len(names)][]cost
	batches := t.about(60)
	t.rounds(len(names), func(i int) {
		o := newOurs(t)
		jobs, s := jsonJobs(o), t.serve(o.queue)
		body := []byte(strings.Join(jobs, "\n"))
		if i == arrays {
			body = []byte("[" + strings.Join(jobs, ",") + "]")
		}
		m := t.startMeter()
		switch i {
		case library:
			o.fill(batches * batchJobs)
		case stream:
			s.stream(jobs, batches)
		default:
			t.inChunks(batches, 1, batchProducers, func(int, int) error { return s.post("/jobs/batch", bytes.NewReader(body)) })
		}
		rounds[i] = append(rounds[i], m.stop(batches*batchJobs))
		o.mustHold(batches * batchJobs)
	})
	for i, name := range names {
		t.noteCost(name, typical(rounds[i]))
	}
	for i := arrays; i < len(names); i++ {
		t.expect(names[i]+" over the library", speedup(rounds[i], rounds[library]), "×", atLeast(0.5))
	}
}

func webMemory(t *trial) {
	var heaps []float64
	for _, n := range []int{200_000, 2_000_000} {
		t.scope(func() {
			o := newOurs(t)
			jobs, s := jsonJobs(o), t.serve(o.queue)
			heaps = append(heaps, t.heapGrowth(func() { s.stream(jobs, n/batchJobs) }))
			o.mustHold(n)
			t.note(fmt.Sprintf("memory for %d jobs", n), heaps[len(heaps)-1]/(1<<20), "MiB")
		})
	}
	t.expect("memory for ten times the jobs", heaps[1]/heaps[0], "×", atMost(2))
}

func webSingles(t *trial) {
	var rounds [2][]cost
	n := t.about(30_000)
	t.rounds(len(rounds), func(i int) {
		o := newOurs(t)
		jobs, s := jsonJobs(o), t.serve(o.queue)
		m := t.startMeter()
		t.inChunks(n, 1, webCallers, func(job, _ int) error {
			if i == 0 {
				return o.enqueue(job)
			}
			return s.post("/jobs", strings.NewReader(jobs[job%len(jobs)]))
		})
		rounds[i] = append(rounds[i], m.stop(n))
		o.mustHold(n)
	})
	t.noteCost("single enqueue, library", typical(rounds[0]))
	t.noteCost("single enqueue, HTTP", typical(rounds[1]))
}

// crowd gives a queue 2M jobs of 100,000 tenants, in every state but blocked.
func (t *trial) crowd() *ours {
	const dead, scheduled, all, running = 100_000, 200_000, 2_000_000, 64
	o := newOurs(t)
	o.tenants = t.names("org", 100_000)
	o.shape = func(i int, job *fairshard.Job) { job.MaxAttempts, job.Kind = 1, strings.Repeat("x", i%40) }
	o.fill(dead)
	failing, err := consumer.New(o.queue, func(_ context.Context, job *consumer.Job) error { return errors.New("cannot send " + job.Kind) },
		consumer.Options{Concurrency: drainWorkers, Logger: slog.New(slog.DiscardHandler)})
	t.check(err)
	t.check(failing.RunUntilIdle(t.ctx))

	o.shape = func(i int, job *fairshard.Job) {
		if i < scheduled {
			job.Delay = time.Hour
		}
	}
	o.fill(all - dead)
	holding, release := context.WithCancel(t.ctx)
	t.consume(o.queue, running, func(context.Context, *consumer.Job) error {
		<-holding.Done()
		return nil
	})
	t.cleanup(release)
	t.await("the workers to fill", func() bool {
		stats, err := o.queue.Stats(t.ctx)
		t.check(err)
		return stats.Running >= running && stats.Dead == dead
	})
	return o
}

func webPages(t *trial) {
	o := t.crowd()
	s := t.serve(o.queue)
	last, err := o.queue.Enqueue(t.ctx, o.job(0))
	t.check(err)
	pages := []string{
		"", "fleet", "settings", "tenant?tenant=TENANT", "job?id=JOB", "dead", "dead?tenant=TENANT", "dead?error=nowhere",
		"jobs", "jobs?state=waiting", "jobs?state=scheduled", "jobs?state=running", "jobs?tenant=TENANT", "jobs?kind=none",
		"delete?state=dead", "delete-tenant?tenant=TENANT", "delete-queue",
	}
	for _, order := range admin.Orders() {
		pages = append(pages, "tenants?by="+string(order))
	}
	paths := []string{"/"}
	for _, page := range pages {
		paths = append(paths, "/queues/QUEUE/"+page)
	}
	names := strings.NewReplacer("QUEUE", s.name, "TENANT", o.tenants[0], "JOB", last.ID)
	times := make([][]time.Duration, len(paths))
	for range 5 {
		for i, path := range paths {
			start := time.Now()
			t.check(s.do(http.MethodGet, names.Replace(path), http.NoBody))
			times[i] = append(times[i], time.Since(start))
		}
	}
	for i, path := range paths {
		t.expect(path, millis(percentile(times[i], 50)), "ms", atMost(300))
	}
}
