package shard

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fairshard/fairshard/cluster"
)

// A call stays under these bounds, unless one job alone is larger.
const (
	MaxCallJobs  = 1024
	MaxCallBytes = 2 << 20
)

// resendWindow is well inside the ten minutes for which enqueue.lua remembers a batch.
const resendWindow = 5 * time.Minute

var (
	// ErrBacklogFull means that the tenant has as many jobs waiting and scheduled as its policy allows.
	ErrBacklogFull = errors.New("backlog is at its limit")
	// ErrBatchClosed means that a job's batch is sealed, is another tenant's, or does not exist.
	ErrBatchClosed = errors.New("the batch is not open")
	// ErrMisrouted means that the job's [Route] is not its tenant's. It must be sent again by the other route.
	ErrMisrouted = errors.New("the tenant's placement has changed")
)

var (
	enqueueScript = loadScript("enqueue")
	forgetScript  = loadScript("forget")
)

// Route says why a job was sent to its shard, so that the shard can tell a producer that is out of date.
type Route uint8

const (
	// Pinned jobs have one possible shard, whatever their tenant's policy.
	Pinned Route = iota
	// ToHome jobs are sent in the belief that their tenant is not spread.
	ToHome
	// ToAny jobs are sent in the belief that it is.
	ToAny
)

var routeNames = [...]string{Pinned: "pinned", ToHome: "home", ToAny: "spread"}

// shape says how much of a job's record the script can do without reading.
type shape uint8

const (
	other shape = iota
	plain
	keyed
	named
)

var shapeNames = [...]string{other: "other", plain: "plain", keyed: "keyed", named: "named"}

// Item is a job on its way into a shard, and then what became of it.
type Item struct {
	tenant, record string
	wait           int64  // microseconds of delay, or the negated time to run at
	label          string // its key or ID, by its shape
	lane           uint8
	shape          shape
	Route          Route

	// Duplicate says that another job has the caller's ID. ID is then that job's.
	Duplicate bool
	// Replicas is how many replicas confirmed the job.
	Replicas int32
	// ID is the job's, if it was stored.
	ID string
	// Err is why this job alone was refused.
	Err error
}

// NewItem encodes a job that is to run after delay, or if runAt is set, at that time.
func NewItem(record *Record, delay time.Duration, runAt time.Time) Item {
	item := Item{tenant: record.Tenant, wait: delay.Microseconds(), lane: uint8(2 - record.Priority)}
	record.Ready = record.Enqueued.Add(delay)
	if !runAt.IsZero() {
		item.wait = -max(1, runAt.UnixMicro())
		if runAt.After(record.Ready) {
			record.Ready = runAt
		}
	}
	switch {
	case item.wait != 0:
	case record.linkage() == 0:
		item.shape = plain
	case record.onlyKey():
		item.shape, item.label = keyed, record.Key
	case record.onlyID():
		item.shape, item.label = named, record.CallerID
	}
	item.record = record.Encode()
	return item
}

// Size returns the bytes of the job's record.
func (it *Item) Size() int { return len(it.record) }

// Producer enqueues on one shard, one batch at a time. It is not safe for concurrent use.
type Producer struct {
	shard    *Shard
	id       string
	sequence int64
	pager    pager
	doubtful bool // some batch's outcome was never learned, so it may yet arrive

	// The current batch.
	args    arguments
	ordered []*Item

	// Scratch space for grouping it by tenant.
	positions map[string]int
	groups    [][]*Item
}

// NewProducer returns a producer with an identity of its own.
func (sh *Shard) NewProducer() *Producer {
	return &Producer{shard: sh, id: randomName(13), positions: map[string]int{}}
}

// Enqueue stores the items, keeping each tenant's in order, and fills in their results. If the first try may have
// run, it resends until it learns the outcome or ctx ends. Otherwise it does not retry: an error that is not a
// [cluster.ErrUnknown] means that nothing was stored.
func (p *Producer) Enqueue(ctx context.Context, items []*Item) error {
	defer p.release()
	p.prepare(items)
	store := p.shard.store
	call := cluster.Call{Script: enqueueScript, Args: p.args, Confirm: store.config.Confirm}
	r, err := p.shard.run(ctx, store.client.Once, call, true)
	if errors.Is(err, cluster.ErrUnknown) {
		ctx, cancel := context.WithTimeout(ctx, resendWindow)
		defer cancel()
		if r, err = p.shard.write(ctx, enqueueScript, p.args); err != nil {
			p.doubtful = true
			return unknown{err}
		}
	}
	if err != nil {
		return err
	}
	for _, item := range p.ordered {
		item.Replicas = int32(r.replicas)
	}
	p.applyRefusals(strings.Fields(r.text()))
	return nil
}

// unknown is the failure of a resend. Even if that was refused, the first try may have run.
type unknown struct{ cause error }

func (u unknown) Error() string {
	if errors.Is(u.cause, cluster.ErrUnknown) {
		return u.cause.Error()
	}
	return cluster.ErrUnknown.Error() + ": " + u.cause.Error()
}

func (u unknown) Is(target error) bool {
	return target == cluster.ErrUnknown || target != cluster.ErrUnavailable && errors.Is(u.cause, target)
}

func (p *Producer) prepare(items []*Item) {
	p.sequence++
	p.args = append(p.args[:0], p.shard.store.layout, p.id, strconv.FormatInt(p.sequence, 10), "")
	for _, item := range items {
		position, seen := p.positions[item.tenant]
		if !seen {
			position = len(p.positions)
			p.positions[item.tenant] = position
			p.args.text(item.tenant)
			if position == len(p.groups) {
				p.groups = append(p.groups, nil)
			}
		}
		p.groups[position] = append(p.groups[position], item)
	}
	p.args[3] = strconv.Itoa(len(p.positions))

	// One string holds every ID of the batch, and each reference is the end of its ID.
	stem := JobID(p.shard.index, "")
	var ids strings.Builder
	ids.Grow(len(items) * (len(stem) + refLength))
	groupsAt, groups := len(p.args), 0
	p.args.text("")
	for position, rest := range p.groups[:len(p.positions)] {
		for ; len(rest) > 0; groups++ {
			first, count, countAt := rest[0], 0, len(p.args)+4
			p.args.text(strconv.Itoa(position+1), routeNames[first.Route], shapeNames[first.shape], strconv.Itoa(int(first.lane)), "")
			for _, item := range rest {
				if count > 0 && (item.lane != first.lane || item.shape != first.shape || item.Route != first.Route || p.pager.full(len(item.record))) {
					break
				}
				count++
				start := ids.Len()
				ids.WriteString(stem)
				p.pager.appendRef(&ids, len(item.record))
				item.ID = ids.String()[start:]
				p.args.text(item.ID[len(stem):], item.record)
			}
			p.appendParticulars(rest[:count])
			p.args[countAt] = strconv.Itoa(count)
			p.ordered, rest = append(p.ordered, rest[:count]...), rest[count:]
		}
	}
	p.args[groupsAt] = strconv.Itoa(groups)
}

func (p *Producer) appendParticulars(group []*Item) {
	if group[0].shape == plain {
		return
	}
	for _, item := range group {
		if item.shape != other {
			p.args.text(item.label)
		} else {
			p.args.number(item.wait)
		}
	}
}

// release lets go of the batch's payloads, and keeps the space for the next.
func (p *Producer) release() {
	for i, group := range p.groups[:len(p.positions)] {
		clear(group)
		p.groups[i] = group[:0]
	}
	clear(p.positions)
	clear(p.args)
	clear(p.ordered)
	p.ordered = p.ordered[:0]
}

func (p *Producer) applyRefusals(fields []string) {
	for ; len(fields) >= 3; fields = fields[3:] {
		item, reason, detail := p.ordered[parseInt(fields[0])], fields[1], fields[2]
		item.ID = ""
		switch reason {
		case "duplicate":
			item.ID, item.Duplicate = JobID(p.shard.index, Ref(detail)), true
		case "full":
			item.Err = item.backlogFull(detail)
		case "batch":
			item.Err = ErrBatchClosed
		default:
			item.Err = ErrMisrouted
		}
	}
}

func (it *Item) backlogFull(limit string) error {
	switch {
	case it.Route == ToAny || it.tenant == "":
		limit += " on this shard, which has a slice of a spread tenant's"
	case it.Route == Pinned: // Its route does not say whether its tenant is spread.
		limit += " (if the tenant is spread, that is its home shard's slice)"
	}
	return fmt.Errorf("%w of %s; wait, or raise MaxBacklog", ErrBacklogFull, limit)
}

// Close deletes what the shard remembers of the producer. That also expires by itself, so failure is harmless.
func (p *Producer) Close(ctx context.Context) {
	if p.sequence > 0 && !p.doubtful {
		call := cluster.Call{Script: forgetScript, Keys: p.shard.declared, Args: []string{"", p.id}}
		_, _ = p.shard.store.client.Once(ctx, call)
	}
}
