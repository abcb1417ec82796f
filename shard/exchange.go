package shard

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/cluster"
	"github.com/fairshard/fairshard/tenant"
)

// Worker is the room that one worker gives, and that a slow job takes. Quicker jobs take less.
const Worker = 1000

var (
	exchangeScript = loadScript("exchange")
	noteScript     = loadScript("note")
)

var standings = map[string]tenant.Standing{"idle": tenant.Idle, "held": tenant.Held, "busy": tenant.Busy, "fresh": tenant.Fresh}

// Overrun charges a tenant for jobs that are still running.
type Overrun struct {
	Cost time.Duration
	// Age is how long the oldest of them has run.
	Age time.Duration
}

// Request is everything that a consumer has to say to a shard.
type Request struct {
	Lease time.Duration
	Grant tenant.Grant
	// Room is how much may be claimed, in units of which a worker has [Worker]. With 0 the call only visits.
	Room int
	// Horizon is how far ahead of its workers the consumer fetches.
	Horizon time.Duration
	// Headroom, unless 0, is the most runs that a tenant may have, counting those in Held.
	Headroom int
	Held     map[string]int

	// Settlements are in the order claimed. There are at most [MaxCallJobs], as there are of Renewals.
	Settlements []Settlement
	Renewals    []Entry
	Overruns    map[string]Overrun
	// Parts gives, for spread tenants, the number of shards between which each one's weight is divided.
	Parts map[string]int
}

// Run is claimed jobs for one worker to do in a row.
type Run struct {
	Entry Entry
	// Records has one for each job of the entry, or "" if it has been deleted.
	Records []string
	// Cost is the worker time charged in advance, and Load the room taken.
	Cost time.Duration
	Load int
	// Limiting says that other jobs may be waiting for these to end.
	Limiting bool
}

// Response is a shard's answer to a [Request].
type Response struct {
	Report tenant.Report
	Runs   []Run
	// NextCost and NextLoad are the likely time and room of the run that is next in turn.
	NextCost time.Duration
	NextLoad int
	// Surcharge is worker time billed for room that the runs were too quick to fill.
	Surcharge time.Duration
	// Due is how soon the shard needs a visit for something timed. It is negative if nothing is.
	Due time.Duration
	// Recovering says that a lease has expired, and that by Due its jobs may be taken back.
	Recovering bool
	// Lost has the positions in Renewals of the entries that were recovered.
	Lost []int
	// Cancelled has the references of the shard's running jobs that were cancelled.
	Cancelled []string
	// Spread has the spread tenants that are runnable on the shard.
	Spread []string
}

// Claimer is one consumer's end of its exchanges with one shard. It is not safe for concurrent use.
type Claimer struct {
	shard    *Shard
	consumer string
	calls    int64
	doubted  []string // tokens of calls that may have claimed jobs which never arrived
	pager    pager
	page     string // unused, for the jobs that other programs push
}

// NewConsumerID returns a name for a consumer that no other has.
func NewConsumerID() string { return randomName(10) }

// NewClaimer returns a claimer for a consumer named by [NewConsumerID].
func (sh *Shard) NewClaimer(consumer string) *Claimer {
	c := &Claimer{shard: sh, consumer: consumer}
	c.page = c.pager.turnPage()
	return c
}

// InDoubt reports whether an earlier call may have claimed jobs that the next one has to put back.
func (c *Claimer) InDoubt() bool { return len(c.doubted) > 0 }

// Exchange sends the request once. After an error, its settlements and renewals should be sent again.
func (c *Claimer) Exchange(ctx context.Context, request *Request) (*Response, error) {
	c.calls++
	token := c.consumer + "." + strconv.FormatInt(c.calls, 36)
	call := cluster.Call{Script: exchangeScript, Args: c.arguments(token, request)}
	r, err := c.shard.run(ctx, c.shard.store.client.Once, call, false)
	if err != nil {
		if !errors.Is(err, cluster.ErrUnavailable) {
			c.page = c.pager.turnPage()
		}
		if request.Room > 0 && errors.Is(err, cluster.ErrUnknown) {
			c.doubted = append(c.doubted, token)
		}
		return nil, err
	}
	c.doubted = nil
	if r.empty() {
		response := &Response{Due: -1, NextLoad: Worker}
		for i := range request.Renewals {
			response.Lost = append(response.Lost, i)
		}
		return response, nil
	}
	response := c.read(r)
	if err := c.fetchLarge(ctx, response.Runs); err != nil {
		c.doubted = append(c.doubted, token)
		return nil, err
	}
	return response, nil
}

// fetchLarge reads the records that the script left out for their size.
func (c *Claimer) fetchLarge(ctx context.Context, runs []Run) error {
	var fields []cluster.Field
	var into []*string
	for _, run := range runs {
		for i := range run.Records {
			if run.Records[i] == "*" {
				ref := string(run.Entry.Ref(i))
				fields = append(fields, cluster.Field{Key: c.shard.keys.Prefix + "page:" + ref[:pageLength], Name: ref})
				into = append(into, &run.Records[i])
			}
		}
	}
	if fields == nil {
		return nil
	}
	records, err := c.shard.store.client.Fields(ctx, fields)
	for i, record := range records {
		if *into[i] = record; record == "" {
			// Only a script can tell a deleted job from one that is on its way to another node.
			return fmt.Errorf("%w: job %s was not where it had been claimed", cluster.ErrUnavailable, fields[i].Name)
		}
	}
	return err
}

func (c *Claimer) arguments(token string, request *Request) arguments {
	args := c.shard.store.arguments(24 + 6*len(request.Settlements) + len(request.Renewals))
	args.text(token, c.page)
	args.duration(request.Lease)
	args.number(int64(request.Grant.Advance))
	args.flag(request.Grant.CatchingUp)
	args.number(int64(request.Grant.Reach))
	args.flag(request.Grant.Uncontested)
	args.number(int64(request.Grant.Level))
	args.number(int64(request.Grant.MaxLift))
	args.count(request.Room)
	args.duration(request.Horizon)
	args.count(request.Headroom)
	args.counts(request.Held)

	args.count(len(request.Overruns))
	for name, overrun := range request.Overruns {
		args.text(name)
		args.duration(overrun.Cost)
		args.duration(overrun.Age)
	}
	args.count(len(request.Settlements))
	for i := range request.Settlements {
		request.Settlements[i].appendTo(&args)
	}
	args.count(len(request.Renewals))
	for _, entry := range request.Renewals {
		args.text(entry.text)
	}
	args.list(c.doubted)
	args.counts(request.Parts)
	return args
}

func (a *arguments) counts(byTenant map[string]int) {
	a.count(len(byTenant))
	for name, n := range byTenant {
		a.text(name)
		a.count(n)
	}
}

func (c *Claimer) read(r *reply) *Response {
	response := &Response{
		Report: tenant.Report{
			Standing: standings[r.text()], Lead: tenant.Virtual(r.number()), Borrowed: tenant.Virtual(r.number()),
			Level: tenant.Virtual(r.number()), Weight: r.count(),
		},
		NextCost: r.duration(), NextLoad: r.count(), Surcharge: r.duration(), Due: r.duration(),
		Recovering: r.number() > 0,
	}
	if adopted := r.count(); adopted > 0 {
		c.page = c.pager.turnPage()
	}
	for _, position := range r.list() {
		response.Lost = append(response.Lost, int(parseInt(position)))
	}
	response.Cancelled = r.list()
	for _, name := range r.list() {
		response.Spread = append(response.Spread, strings.Clone(name))
	}
	response.Runs = make([]Run, r.count())
	for i := range response.Runs {
		response.Runs[i] = Run{Entry: parseEntry(r.text()), Cost: r.duration(), Load: r.count(), Limiting: r.count() == 1}
	}
	response.Report.Claimed = len(response.Runs) > 0
	for i := range response.Runs {
		response.Runs[i].Records = r.take(response.Runs[i].Entry.Len())
	}
	return response
}

// PutOnTrial records that a suspect is about to run by itself, so that losing this lease counts against it. It
// reports false if the entry is no longer leased.
func (sh *Shard) PutOnTrial(ctx context.Context, entry Entry, ref Ref) (bool, error) {
	return sh.note(ctx, entry, ref, "trial", "")
}

// SetProgress stores a running job's progress. It reports false if the entry is no longer leased.
func (sh *Shard) SetProgress(ctx context.Context, entry Entry, ref Ref, progress string) (bool, error) {
	return sh.note(ctx, entry, ref, "progress", progress)
}

func (sh *Shard) note(ctx context.Context, entry Entry, ref Ref, subject, value string) (bool, error) {
	r, err := sh.visit(ctx, noteScript, append(sh.store.arguments(4), entry.text, string(ref), subject, value))
	return err == nil && r.count() == 1, err
}
